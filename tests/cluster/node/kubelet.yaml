apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodPath: /etc/manifests
fileCheckFrequency: 2s
enableServer: false
makeIPTablesUtilChains: false
# The pods' addresses last for so many.
maxPods: 60
# As k3s has it: no eviction for memory, so a leak ends in a stall.
evictionHard:
  nodefs.available: 5%
