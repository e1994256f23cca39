{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "foreshock.metadata" (list . dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "foreshock.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: 9747, protocol: TCP}
      from:
        - podSelector: {}
        {{- range .Values.networkPolicy.namespaces }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ trim . | quote }}}
        {{- end }}
        {{- with .Values.networkPolicy.from }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
