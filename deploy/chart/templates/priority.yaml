{{- if not .Values.preempt }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "foreshock.clusterName" . }}
  labels:
    {{- include "foreshock.labels" . | nindent 4 }}
description: Foreshock's agents go first in the queue, and evict nobody.
# The highest that a class outside Kubernetes's own may have.
value: 1000000000
preemptionPolicy: Never
{{- else if and (hasPrefix "system-" .Values.priorityClassName) (contains "-gke" .Capabilities.KubeVersion.Version) }}
# GKE admits the system classes only to a namespace that has a quota for them.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "foreshock.metadata" (list . dict) | nindent 2 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}
{{- end }}
