# Pods that cover init containers, sidecars and overhead, and each spelling of a quantity.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: heavy}
handler: runc
overhead:
  podFixed: {cpu: 7m, memory: 3Mi}
---
apiVersion: v1
kind: Pod
metadata: {name: spellings, labels: {mix: "1"}}
spec:
  nodeName: worker-1
  containers:
    - {name: a, image: absent, resources: {requests: {cpu: 0.011, memory: 1.5Mi}, limits: {cpu: "+1", memory: 1e8}}}
    - {name: b, image: absent, resources: {requests: {cpu: 1500u, memory: 2500k}, limits: {cpu: "2.", memory: "1E9"}}}
    - {name: c, image: absent, resources: {requests: {cpu: 900000n, memory: 1000000100m}, limits: {cpu: 1k, memory: 0.1Gi}}}
    - {name: d, image: absent, resources: {requests: {ephemeral-storage: 1Ki, cpu: "12e-3", memory: 3M}, limits: {memory: 2G, ephemeral-storage: 1Ti}}}
    - {name: e, image: absent, resources: {requests: {ephemeral-storage: 1Ki, cpu: ".003", memory: 1025Ki}, limits: {memory: 0.001T, ephemeral-storage: 1P}}}
    - {name: f, image: absent, resources: {requests: {ephemeral-storage: 1Ki, cpu: 0, memory: 1048577}, limits: {memory: 0.000001Pi, ephemeral-storage: 1E}}}
    - {name: g, image: absent, resources: {requests: {memory: 0}, limits: {memory: 0.000000001Ei}}}
---
apiVersion: v1
kind: Pod
metadata: {name: init-and-sidecars, labels: {mix: "1"}}
spec:
  nodeName: worker-1
  initContainers:
    - {name: first, image: absent, resources: {requests: {cpu: 50m, memory: 5Mi}, limits: {memory: 90Mi}}}
    - {name: sidecar, image: absent, restartPolicy: Always, resources: {requests: {cpu: 20m, memory: 11Mi}, limits: {memory: 40Mi}}}
    - {name: second, image: absent, resources: {requests: {cpu: 41m, memory: 2Mi}}}
    - {name: late-sidecar, image: absent, restartPolicy: Always, resources: {requests: {cpu: 5m, memory: 7Mi}}}
  containers:
    - {name: app, image: absent, resources: {requests: {cpu: 10m, memory: 13Mi}, limits: {memory: 30Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: overhead, labels: {mix: "1"}}
spec:
  nodeName: worker-1
  runtimeClassName: heavy
  containers:
    - {name: app, image: absent, resources: {requests: {cpu: 17m}, limits: {memory: 19Mi}}}
