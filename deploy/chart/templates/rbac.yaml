{{- if .Values.kubernetes.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "foreshock.clusterName" . }}
  labels:
    {{- include "foreshock.labels" . | nindent 4 }}
rules:
  # The agent asks for one node's, but RBAC cannot hold it to that.
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}
  # Without the admission policy, this could relabel any node.
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "foreshock.clusterName" . }}
  labels:
    {{- include "foreshock.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "foreshock.clusterName" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "foreshock.fullname" . }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
