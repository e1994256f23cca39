# `cargo xtask manifest` makes this from the chart's defaults. Put your own image
# in place of localhost/foreshock; docs/install.md shows how.
apiVersion: v1
kind: Namespace
metadata:
  name: foreshock
  labels:
    # The stricter levels refuse host paths and the probes' capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
# Source: foreshock/templates/networkpolicy.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: foreshock
  namespace: "foreshock"
  labels:
    app.kubernetes.io/instance: foreshock
    app.kubernetes.io/name: foreshock
    app.kubernetes.io/version: 0.1.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: foreshock
      app.kubernetes.io/instance: "foreshock"
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: 9747, protocol: TCP}
      from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: "monitoring"}

---
# Source: foreshock/templates/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: foreshock
  namespace: "foreshock"
  labels:
    app.kubernetes.io/instance: foreshock
    app.kubernetes.io/name: foreshock
    app.kubernetes.io/version: 0.1.0
automountServiceAccountToken: false

---
# Source: foreshock/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: foreshock
  namespace: "foreshock"
  labels:
    app.kubernetes.io/instance: foreshock
    app.kubernetes.io/name: foreshock
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: foreshock
      app.kubernetes.io/instance: "foreshock"
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: foreshock
        app.kubernetes.io/name: foreshock
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: foreshock
      automountServiceAccountToken: false
      # A Service's variables could pass for the agent's own.
      enableServiceLinks: false
      priorityClassName: "system-node-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: foreshock
          image: "localhost/foreshock:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
          # Not flags, so that `doctor` and `status` in this container see them too.
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: FORESHOCK_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: FORESHOCK_LISTEN, value: ":9747"}
            - {name: FORESHOCK_HOST_ROOT, value: /host}
            - {name: FORESHOCK_RECORD_DIR, value: /recording}
            - {name: FORESHOCK_RECORD_SIZE, value: "64MiB"}
          ports:
            - {name: http, containerPort: 9747}
          # It halts a bad rollout. A liveness probe would kill the agent on a stalling node.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 192Mi
            requests:
              cpu: 50m
              memory: 32Mi
          securityContext:
            # A runtime gives capabilities to root alone.
            runAsUser: 0
            # A group of its own keeps it out of other root processes' files in /proc.
            runAsGroup: 9747
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add:
                - IPC_LOCK # stays in memory while the node thrashes
                - BPF # loads the probes
                - PERFMON # attaches them
                - SYSLOG # names the kernel function in which a task waits
          volumeMounts:
            # Memory, pressure, disks, threads and daemons.
            - {name: proc, mountPath: /host/proc, readOnly: true, recursiveReadOnly: IfPossible}
            # Hides binfmt_misc, through which root could run code on the node.
            - {name: nothing, mountPath: /host/proc/sys/fs, readOnly: true}
            # Each workload's usage and limits.
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
            # Which devices are whole disks. The first folder links into the second.
            - {name: block, mountPath: /host/sys/block, readOnly: true}
            - {name: devices, mountPath: /host/sys/devices, readOnly: true}
            # Pod names, from links whose targets, the logs, are not mounted.
            - {name: names, mountPath: /host/var/log/containers, readOnly: true}
            - {name: recording, mountPath: /recording}
      volumes:
        - {name: proc, hostPath: {path: /proc}}
        - {name: nothing, emptyDir: {}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup}}
        - {name: block, hostPath: {path: /sys/block}}
        - {name: devices, hostPath: {path: /sys/devices}}
        - {name: names, hostPath: {path: /var/log/containers}}
        - {name: recording, hostPath: {path: "/var/lib/foreshock", type: DirectoryOrCreate}}
