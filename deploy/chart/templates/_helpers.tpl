{{- define "foreshock.fullname" -}}
{{- contains "foreshock" .Release.Name | ternary .Release.Name (print .Release.Name "-foreshock") -}}
{{- end }}

{{/* For what has no namespace, so that releases of one name do not collide. */}}
{{- define "foreshock.clusterName" -}}
{{ include "foreshock.fullname" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "foreshock.selector" -}}
app.kubernetes.io/name: foreshock
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "foreshock.labels" -}}
{{ include "foreshock.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
{{- end }}

{{/* YAML reads `true` and `2027` as other types, and prints a large number with an exponent. */}}
{{- define "foreshock.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{/* Takes two maps, the user's and the chart's own, which wins. */}}
{{- define "foreshock.merged" -}}
{{- $all := dict }}
{{- range $map := . }}
{{- range $key, $value := $map }}
{{- $_ := set $all $key (include "foreshock.text" $value) }}
{{- end }}
{{- end }}
{{- toYaml $all }}
{{- end }}

{{/* Takes the root context and the user's labels. */}}
{{- define "foreshock.metadata" -}}
{{- $root := first . -}}
name: {{ include "foreshock.fullname" $root }}
namespace: {{ quote $root.Release.Namespace }}
labels:
  {{- include "foreshock.merged" (list (last .) (include "foreshock.labels" $root | fromYaml)) | nindent 2 }}
{{- end }}

{{- define "foreshock.image" -}}
{{- $name := required "set image.repository to where you pushed the image; docs/install.md shows how" .Values.image.repository | default "" | trim }}
{{- $tag := include "foreshock.text" (.Values.image.tag | default "") | trim }}
{{- if not (regexMatch "[:@][^/]*$" $name) }}
{{- $name }}:{{ $tag | default .Chart.AppVersion }}
{{- else if $tag }}
{{- fail "image.repository has a tag or digest already, so leave image.tag empty" }}
{{- else }}
{{- $name }}
{{- end }}
{{- end }}

{{- define "foreshock.docsUrl" -}}
{{ trim .Values.docsUrl | trimSuffix "/" }}
{{- end }}

{{/* A flag with the user's text, in which the kubelet would otherwise expand $(NAME). */}}
{{- define "foreshock.flag" -}}
{{ replace "$" "$$" . | toJson }}
{{- end }}

{{/* Without the second field, mounts beneath a read-only one stay writable. */}}
{{- define "foreshock.readOnly" -}}
readOnly: true
{{- if semverCompare ">=1.31.0-0" .Capabilities.KubeVersion.Version }}, recursiveReadOnly: IfPossible{{ end }}
{{- end }}
