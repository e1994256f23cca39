apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "foreshock.metadata" (list . dict) | nindent 2 }}
automountServiceAccountToken: false
