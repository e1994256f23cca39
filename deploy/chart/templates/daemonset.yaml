{{- $push := .Values.alertmanager }}
{{- $readOnly := include "foreshock.readOnly" . -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "foreshock.metadata" (list . dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "foreshock.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "foreshock.merged" (list .Values.podLabels (include "foreshock.labels" . | fromYaml)) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- include "foreshock.merged" (list .) | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "foreshock.fullname" . }}
      automountServiceAccountToken: {{ .Values.kubernetes.enabled }}
      # A Service's variables could pass for the agent's own.
      enableServiceLinks: false
      priorityClassName: {{ .Values.preempt | ternary .Values.priorityClassName (include "foreshock.clusterName" .) | quote }}
      nodeSelector:
        {{- include "foreshock.merged" (list .Values.nodeSelector (dict "kubernetes.io/os" "linux")) | nindent 8 }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      tolerations:
        {{- toYaml .Values.tolerations | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: foreshock
          image: {{ include "foreshock.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            {{- with $push.urls }}
            {{- range kindIs "string" . | ternary (list .) . }}
            {{- if regexMatch "^([^/]*//)?[^/]*@" . }}
            {{- fail "a password in alertmanager.urls would show in the pod's spec; use alertmanager.tokenSecret" }}
            {{- end }}
            {{- if and (trim . | lower | hasPrefix "https:") (not $push.caSecret.name) }}
            {{- fail "the image holds no CA certificates, so an https URL needs alertmanager.caSecret.name" }}
            {{- end }}
            - {{ include "foreshock.flag" (print "--alertmanager=" (trim .)) }}
            {{- end }}
            {{- range $key, $value := $push.labels }}
            - {{ include "foreshock.flag" (print "--alert-label=" $key "=" (include "foreshock.text" $value)) }}
            {{- end }}
            - {{ include "foreshock.flag" (print "--alert-annotation=runbook_url=" (include "foreshock.docsUrl" $) "/warnings.md") }}
            - >-
              --alert-annotation=reach=Exec and port-forward need the kubelet. From where
              Prometheus runs, get http://{{ $.Values.ipv6 | ternary "[$(POD_IP)]" "$(POD_IP)" }}:9747/status.txt
            {{- if $push.caSecret.name }}
            - --alertmanager-ca-file=/secrets/ca/{{ $push.caSecret.key }}
            {{- end }}
            {{- if $push.tokenSecret.name }}
            - --alertmanager-token-file=/secrets/token/{{ $push.tokenSecret.key }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          # Not flags, so that `doctor` and `status` in this container see them too.
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: FORESHOCK_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: FORESHOCK_LISTEN, value: "{{ if .Values.ipv6 }}[::]{{ end }}:9747"}
            - {name: FORESHOCK_HOST_ROOT, value: /host}
            {{- if not .Values.ebpf.enabled }}
            - {name: FORESHOCK_NO_EBPF, value: "true"}
            {{- end }}
            {{- if .Values.kubernetes.enabled }}
            - {name: FORESHOCK_KUBERNETES, value: "true"}
            {{- if not (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") }}
            - {name: FORESHOCK_NO_NODE_CONDITION, value: "true"}
            {{- end }}
            {{- end }}
            {{- if .Values.recording.enabled }}
            - {name: FORESHOCK_RECORD_DIR, value: /recording}
            - {name: FORESHOCK_RECORD_SIZE, value: {{ quote .Values.recording.size }}}
            {{- end }}
          ports:
            - {name: http, containerPort: 9747}
          # It halts a bad rollout. A liveness probe would kill the agent on a stalling node.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            # A runtime gives capabilities to root alone.
            runAsUser: 0
            # A group of its own keeps it out of other root processes' files in /proc.
            runAsGroup: 9747
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            {{- with .Values.seLinuxOptions }}
            seLinuxOptions:
              {{- toYaml . | nindent 14 }}
            {{- end }}
            capabilities:
              drop: [ALL]
              add:
                - IPC_LOCK # stays in memory while the node thrashes
                {{- if .Values.ebpf.enabled }}
                - BPF # loads the probes
                - PERFMON # attaches them
                - SYSLOG # names the kernel function in which a task waits
                {{- end }}
                {{- range .Values.extraCapabilities }}
                - {{ trim . | upper | trimPrefix "CAP_" | quote }}
                {{- end }}
          volumeMounts:
            # Memory, pressure, disks, threads and daemons.
            - {name: proc, mountPath: /host/proc, {{ $readOnly }}}
            # Hides binfmt_misc, through which root could run code on the node.
            - {name: nothing, mountPath: /host/proc/sys/fs, readOnly: true}
            # Each workload's usage and limits.
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, {{ $readOnly }}}
            # Which devices are whole disks. The first folder links into the second.
            - {name: block, mountPath: /host/sys/block, readOnly: true}
            - {name: devices, mountPath: /host/sys/devices, readOnly: true}
            # Pod names, from links whose targets, the logs, are not mounted.
            - {name: names, mountPath: /host/var/log/containers, readOnly: true}
            {{- if .Values.recording.enabled }}
            - {name: recording, mountPath: /recording}
            {{- end }}
            {{- if $push.caSecret.name }}
            - {name: ca, mountPath: /secrets/ca, readOnly: true}
            {{- end }}
            {{- if $push.tokenSecret.name }}
            - {name: token, mountPath: /secrets/token, readOnly: true}
            {{- end }}
      volumes:
        - {name: proc, hostPath: {path: /proc}}
        - {name: nothing, emptyDir: {}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup}}
        - {name: block, hostPath: {path: /sys/block}}
        - {name: devices, hostPath: {path: /sys/devices}}
        - {name: names, hostPath: {path: /var/log/containers}}
        {{- if .Values.recording.enabled }}
        - {name: recording, hostPath: {path: {{ quote .Values.recording.hostPath }}, type: DirectoryOrCreate}}
        {{- end }}
        {{- range $volume, $secret := dict "ca" $push.caSecret "token" $push.tokenSecret }}
        {{- if $secret.name }}
        - name: {{ $volume }}
          secret:
            secretName: {{ quote $secret.name }}
            items: [{key: {{ quote $secret.key }}, path: {{ quote $secret.key }}}]
        {{- end }}
        {{- end }}
