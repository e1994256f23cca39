{{- if .Values.prometheusRule.enabled }}
{{- $groups := (.Files.Get "files/rules.yaml" | fromYaml).groups }}
{{- $unknown := .Values.prometheusRule.disabled }}
{{- range $group := $groups }}
{{- $kept := list }}
{{- range .rules }}
{{- if .alert }}
{{- $link := trimPrefix "docs" .annotations.runbook_url | print (include "foreshock.docsUrl" $) }}
{{- $_ := set .annotations "runbook_url" $link }}
{{- $unknown = without $unknown .alert }}
{{- end }}
{{- if not (has .alert $.Values.prometheusRule.disabled) }}
{{- $kept = append $kept . }}
{{- end }}
{{- end }}
{{- $_ := set $group "rules" $kept }}
{{- end }}
{{- with $unknown }}
{{- fail (print "prometheusRule.disabled: there is no alert called " (join " or " .)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "foreshock.metadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
