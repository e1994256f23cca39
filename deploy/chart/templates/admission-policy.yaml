{{- if and .Values.kubernetes.enabled (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") }}
# Holds each agent to its own condition on its own node, and to Events in its own name.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "foreshock.clusterName" . }}
  labels:
    {{- include "foreshock.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "foreshock.fullname" . }}"
  variables:
    # The API server puts the pod's node into its token.
    - name: node
      expression: request.userInfo.?extra["authentication.kubernetes.io/node-name"][0].orValue("")
    - name: isEvent
      expression: request.resource.resource == "events"
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
  validations:
    - message: an agent may write only to its own node
      expression: variables.isEvent || variables.new.metadata.name == variables.node
    # The status subresource keeps the spec, but takes changes to labels and annotations.
    - message: an agent may not change its node's metadata
      expression: >-
        variables.isEvent || [variables.new, variables.old].all(side, side.metadata.all(key,
          key in ["managedFields", "resourceVersion"] ||
          variables.new.metadata[?key] == variables.old.metadata[?key]))
    - message: an agent may change only the condition ForeshockCritical
      expression: >-
        variables.isEvent || [variables.new, variables.old].all(side, side.status.all(key,
          key == "conditions" || variables.new.status[?key] == variables.old.status[?key])) &&
        variables.new.status.?conditions.orValue([]).filter(c, c.type != "ForeshockCritical") ==
        variables.old.status.?conditions.orValue([]).filter(c, c.type != "ForeshockCritical")
    - message: an agent's Event must name Foreshock and its node as the source, and be about that node or a pod
      expression: >-
        !variables.isEvent ||
        variables.node != "" &&
        variables.new.source.?component.orValue("") == "foreshock" &&
        variables.new.source.?host.orValue("") == variables.node &&
        (variables.new.involvedObject.kind == "Pod" ||
          variables.new.involvedObject.kind == "Node" && variables.new.involvedObject.name == variables.node)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "foreshock.clusterName" . }}
  labels:
    {{- include "foreshock.labels" . | nindent 4 }}
spec:
  policyName: {{ include "foreshock.clusterName" . }}
  validationActions: [Deny]
{{- end }}
