{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "foreshock.metadata" (list . .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "foreshock.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.podMonitor.interval }}
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: foreshock}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        # The operator would put the agent's own pod on each series that names none.
        - {action: labeldrop, regex: namespace|pod|container|endpoint}
{{- end }}
