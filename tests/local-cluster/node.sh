# shellcheck shell=bash
# A node's containerd, kubelet and kube-proxy, and the scheduler and CoreDNS that come with the first.

: "${root:?}" "${state:?}" "${cgroup:?}" "${control_ip:?}" "${pod_range:?}"

# choose_node NUMBER: sets the node's name, zone and addresses. The zones are a, b and c, in turn.
choose_node() {
  local zones=(a b c)
  zone=${zones[($1 - 1) % 3]}
  if (($1 == 1)); then
    node=local node_ip=$control_ip node_pods=10.88.0.0/16 gateway=$control_ip
  else
    node=local-$1 node_ip=10.90.$1.2 node_pods=10.89.$1.0/24 gateway=10.89.$1.1
  fi
  # Pods have an IPv6 address too, which starts with this. Nodes and Services have only IPv4.
  node_prefix=fd00:88:$1
}

make_bridge() {
  ip link set lo up
  ip link add pods type bridge
  # A bridge otherwise takes the lowest address of its ports, which would change as pods come and go.
  ip link set pods address 02:00:0a:58:00:01 up
  ip address add "$gateway/${node_pods#*/}" dev pods
  ip address add "$node_prefix::1/64" dev pods nodad
}

# A network namespace for clients that are neither pods nor nodes, at 192.0.2.2 and 2001:db8::2. It leads only here.
make_outside() {
  ip -batch - <<IP
netns add outside
link add outside type veth peer name cluster netns outside
address add 192.0.2.1/24 dev outside
address add 2001:db8::1/64 dev outside nodad
link set outside up
IP
  ip -netns outside -batch - <<IP
address add 192.0.2.2/24 dev cluster
address add 2001:db8::2/64 dev cluster nodad
link set cluster up
route add 0.0.0.0/0 via 192.0.2.1
route add ::/0 via 2001:db8::1
IP
}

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
  # crun refuses a machine that has both versions of cgroups.
  ! mountpoint --quiet /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified
  mount --make-rshared /
  # With systemd-resolved the file is in /run, which is now empty.
  [[ -e $resolver ]] || install -D /dev/null "$resolver"
  cover "$resolver" "nameserver $control_ip"$'\nsearch svc.cluster.local cluster.local\noptions ndots:5'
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
  echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
  echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
  mkdir cni
  cat >cni/pods.conflist <<JSON
{"name": "pods", "cniVersion": "1.0.0", "plugins": [{
  "type": "bridge", "bridge": "pods", "hairpinMode": true,
  "ipam": {
    "type": "host-local",
    "ranges": [[{"subnet": "$node_pods", "gateway": "$gateway"}], [{"subnet": "$node_prefix::/64", "gateway": "$node_prefix::1"}]],
    "routes": [{"dst": "0.0.0.0/0", "gw": "$gateway"}, {"dst": "::/0", "gw": "$node_prefix::1"}]
  }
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

# It starts a container with less processor time than runc.
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = "crun" }
TOML
  component containerd --config containerd.toml --log-level warn
  "$root/deploy/pack-image" pause.tar localhost/pause:local sleep --arg infinity
  expect containerd ctr version
  ctr --namespace k8s.io images import pause.tar
}

start_kubelet() {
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
clusterDNS: [$control_ip]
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
  component kubelet --kubeconfig kubelet.kubeconfig --config kubelet.yaml --node-ip "$node_ip" \
    --node-labels "topology.kubernetes.io/zone=$zone" --housekeeping-interval 50s
  # The zeros leave the machine's connection tracking settings alone.
  component kube-proxy --kubeconfig kube-proxy.kubeconfig --cluster-cidr "$pod_range" --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-close-wait 0 --conntrack-tcp-timeout-established 0
}

start_scheduler_and_dns() {
  cat >Corefile <<CONF
. {
  bind $control_ip
  kubernetes cluster.local {
    kubeconfig $state/coredns.kubeconfig local
  }
}
CONF
  component kube-scheduler --kubeconfig scheduler.kubeconfig --leader-elect=false --secure-port 0
  component coredns -conf Corefile
}

# start_worker NUMBER: before the first node mounts anything, so that the worker holds no copy of that.
start_worker() {
  mkdir -p "nodes/local-$1/log"
  unshare --net --mount --uts "$root/tests/local-cluster/worker" "$1" &
  # Its mount namespace is made before its network is.
  await 60 ip link show "local-$1" || die "the node local-$1 did not start"
}

# expect_node NUMBER
expect_node() {
  local node node_ip node_pods node_prefix gateway zone state=$state
  choose_node "$1"
  (($1 == 1)) || state+=/nodes/$node
  expect kubelet kubectl wait "node/$node" --for create --timeout 20s
  expect kubelet kubectl wait "node/$node" --for condition=Ready --timeout 20s
}
