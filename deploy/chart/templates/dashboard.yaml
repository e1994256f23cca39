{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "foreshock.metadata" (list . .Values.dashboard.labels) | nindent 2 }}
data:
  foreshock.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
