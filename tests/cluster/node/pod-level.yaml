# It requests 26 MiB and is limited to 50 MiB, with the overhead of the class in mix.yaml.
apiVersion: v1
kind: Pod
metadata: {name: pod-level, labels: {mix: "1"}}
spec:
  nodeName: worker-1
  runtimeClassName: heavy
  resources: {requests: {memory: 23Mi}, limits: {memory: 47Mi}}
  containers:
    - {name: a, image: absent, resources: {requests: {cpu: 13m, memory: 4Mi}, limits: {memory: 16Mi}}}
    - {name: b, image: absent}
