# shellcheck shell=bash
# The cluster's one node: containerd, kubelet, scheduler, kube-proxy and CoreDNS.

: "${root:?}" "${state:?}" "${cgroup:?}" "${node_ip:?}" "${pod_range:?}"

# cover FILE TEXT: in this mount namespace only, the file reads as the text.
cover() {
  local stand_in
  stand_in=$(mktemp /run/cover.XXXXXX)
  echo "$2" >"$stand_in"
  chmod 644 "$stand_in"
  mount --bind "$stand_in" "$1"
}

# Keeps what the node's programs write off the machine.
isolate() {
  local folder setting resolver
  resolver=$(realpath -m /etc/resolv.conf)
  mount -t tmpfs tmpfs /run
  for folder in /var/log /var/lib/kubelet /var/lib/cni; do
    mkdir -p $folder
    mount -t tmpfs tmpfs $folder
  done
  mount --make-rshared /
  # With systemd-resolved the file is in /run, which is now empty.
  [[ -e $resolver ]] || install -D /dev/null "$resolver"
  cover "$resolver" "nameserver $node_ip"$'\nsearch svc.cluster.local cluster.local\noptions ndots:5'
  # These are machine-wide, and the kubelet sets each that does not already read as it wants.
  for setting in kernel/panic:10 kernel/panic_on_oops:1 vm/panic_on_oom:0 vm/overcommit_memory:1 \
    kernel/keys/root_maxbytes:25000000 kernel/keys/root_maxkeys:1000000; do
    [[ ! -e /proc/sys/${setting%:*} ]] || cover "/proc/sys/${setting%:*}" "${setting#*:}"
  done
}

make_cgroups() {
  local top=/sys/fs/cgroup controller hierarchy file
  if [[ -e $top/cgroup.controllers ]]; then
    for controller in cpu cpuset memory pids hugetlb; do
      if ! grep -qw $controller $top/cgroup.controllers; then
        [[ $controller == hugetlb ]] || die "cgroup v2 does not offer the $controller controller here"
      elif ! grep -qw $controller $top/cgroup.subtree_control; then
        echo "+$controller" >$top/cgroup.subtree_control ||
          die "cannot enable the $controller controller in $top; in a container, use the host's cgroup namespace"
      fi
    done
  fi
  for hierarchy in $(cgroup_hierarchies); do
    mkdir -p "$hierarchy/$cgroup" || die "cannot make a cgroup in $hierarchy"
    # Under cgroup v1 a new cpuset is empty, and takes no process.
    for file in cpuset.cpus cpuset.mems; do
      [[ ! -e $hierarchy/$file ]] || cat "$hierarchy/$file" >"$hierarchy/$cgroup/$file"
    done
  done
}

start_runtime() {
  isolate
  make_cgroups
  echo 1 >/proc/sys/net/ipv4/ip_forward
  echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
  mkdir cni
  cat >cni/pods.conflist <<JSON
{"name": "pods", "cniVersion": "1.0.0", "plugins": [{
  "type": "bridge", "bridge": "pods", "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "$pod_range", "gateway": "$node_ip"}]], "routes": [{"dst": "0.0.0.0/0", "gw": "$node_ip"}]}
}]}
JSON
  # Images live in memory: an overlay cannot be stacked on every file system, and nothing is left to delete.
  cat >containerd.toml <<TOML
version = 2
root = "/run/containerd-root"
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:local"
disable_apparmor = true
restrict_oom_score_adj = true
stats_collect_period = 300
cni = { conf_dir = "$state/cni", bin_dir = "$(dirname "$(realpath "$(type -P host-local)")")" }
TOML
  component containerd --config containerd.toml --log-level warn
  "$root/deploy/pack-image" pause.tar localhost/pause:local sleep --arg infinity
  expect containerd ctr version
  ctr --namespace k8s.io images import pause.tar
}

start_node() {
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
cgroupRoot: /$cgroup
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
# Nothing outside the network namespace can reach the kubelet.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDomain: cluster.local
clusterDNS: [$node_ip]
resolvConf: ""
maxPods: 250
# A full disk or a busy machine must not evict the pods under test.
evictionHard: {memory.available: "0%"}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
volumePluginDir: /run/kubelet-volume-plugins
# Unoptimised builds would be throttled by limits that suit release builds.
cpuCFSQuota: false
crashLoopBackOff: {maxContainerRestartPeriod: 2s}
featureGates: {KubeletCrashLoopBackOffMax: true}
YAML
  cat >Corefile <<CONF
. {
  bind $node_ip
  kubernetes cluster.local {
    kubeconfig $state/coredns.kubeconfig local
  }
}
CONF
  component kubelet --kubeconfig kubelet.kubeconfig --config kubelet.yaml --node-ip "$node_ip" --housekeeping-interval 50s
  component kube-scheduler --kubeconfig scheduler.kubeconfig --leader-elect=false --secure-port 0
  # The zeros leave the machine's connection tracking settings alone.
  component kube-proxy --kubeconfig kube-proxy.kubeconfig --cluster-cidr "$pod_range" --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-close-wait 0 --conntrack-tcp-timeout-established 0
  component coredns -conf Corefile
  expect kubelet kubectl wait node/local --for create --timeout 20s
  expect kubelet kubectl wait node/local --for condition=Ready --timeout 20s
}
