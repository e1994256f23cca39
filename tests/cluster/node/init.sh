# The first process of a Kubernetes node in the lab.
set -e
export PATH=/usr/bin:/usr/sbin:/bin
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s /bin
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t tmpfs tmpfs /run
mount --make-rshared /
mkdir -p /tmp /etc/manifests
hostname -F /etc/hostname
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
echo root:x:0:0::/:/bin/sh >/etc/passwd
touch /etc/hosts /etc/resolv.conf

ip link add cni0 type bridge
ip address flush dev eth0
ip link set cni0 address "$(cat /sys/class/net/eth0/address)"
ip link set eth0 master cni0
ip address add 10.0.2.15/24 dev cni0
ip link set cni0 up
ip route add default via 10.0.2.2
nc -ll -p 23 -e /bin/sh &

# Runs a command in a cgroup of its own, as systemd would.
service() {
    mkdir "/sys/fs/cgroup/system.slice/$1.service"
    echo 0 >"/sys/fs/cgroup/system.slice/$1.service/cgroup.procs"
    shift
    exec "$@"
}
mkdir /sys/fs/cgroup/system.slice
for parent in /sys/fs/cgroup /sys/fs/cgroup/system.slice; do
    echo +cpu +cpuset +io +memory +pids >$parent/cgroup.subtree_control
done

service containerd containerd --config /etc/containerd.toml 2>/var/log/containerd.log &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.2; done
for image in /images/*; do ctr --namespace k8s.io images import "$image"; done
rm -r /images
service kubelet kubelet --config /etc/kubelet.yaml --kubeconfig /etc/kubeconfig \
    --node-ip 10.0.2.15 2>/var/log/kubelet.log &
if [ -e /usr/bin/prometheus-node-exporter ]; then
    service exporter prometheus-node-exporter --collector.disable-defaults --collector.meminfo \
        --collector.vmstat --collector.pressure --collector.stat --collector.uname \
        2>/var/log/exporter.log &
fi
if [ -e /plan.json ]; then service lab /bin/guest actor 0 & fi
wait
