# shellcheck shell=bash
# Starts, enters and ends the local cluster's namespaces.
#
# A supervisor outside them waits for the cluster or its owner to end, and then cleans up. Every other process
# is in the PID namespace, which the kernel empties when its first process dies.

: "${root:?}" "${cache:?}"

# Whether this process runs under `tests/cluster exec`, in the local cluster.
entered() { [[ ${DRAINWELL_CLUSTER_DIR:-} ]]; }
external() { [[ ${DRAINWELL_KUBECONFIG:-} ]] && ! entered; }

choose_cluster() {
  [[ $1 =~ ^[A-Za-z0-9][A-Za-z0-9_-]*$ ]] || die "DRAINWELL_CLUSTER may hold only letters, digits, - and _"
  export DRAINWELL_CLUSTER=$1
  state=$cache/clusters/$1
  # A kubelet kills the pods that it does not know under its cgroup, so no two clusters may share one.
  cgroup=drainwell-$(cksum <<<"$state" | cut -d ' ' -f 1)
}
choose_cluster "${DRAINWELL_CLUSTER:-dev}"

cgroup_hierarchies() { awk '$3 == "cgroup" || $3 == "cgroup2" { print $2 }' /proc/mounts; }

# Prints the PID in a file of the state folder, unless it has since gone to a stranger.
live_pid() {
  local pid
  pid=$(cat "$state/$1.pid" 2>/dev/null) && grep -qsxzF "DRAINWELL_OWN_STATE=$state" "/proc/$pid/environ" && echo "$pid"
}

check_machine() {
  local other="; or set DRAINWELL_KUBECONFIG to use another cluster" program module
  [[ $(uname) == Linux ]] || die "the local cluster needs Linux$other"
  ((EUID == 0)) || die "the local cluster needs root$other"
  for program in unshare nsenter setsid setpriv mount; do
    type -P $program >/dev/null || die "the local cluster needs $program, from util-linux"
  done
  unshare --net --mount --pid --fork true || die "this machine does not allow new namespaces$other"
  [[ -d /proc/sys/net/ipv6 ]] || die "the kernel lacks IPv6$other"
  need etcd kube-apiserver kube-controller-manager kubectl helm openssl ip
  (($1 > 0)) || return 0
  need kube-scheduler kubelet kube-proxy coredns containerd containerd-shim-runc-v2 ctr crun host-local \
    iptables iptables-save iptables-restore conntrack
  for module in overlay br_netfilter; do modprobe $module 2>/dev/null || true; done
  grep -qw overlay /proc/filesystems || die "the kernel lacks the overlay module$other"
  [[ -d /proc/sys/net/bridge ]] || die "the kernel lacks the br_netfilter module$other"
}

# launch NODES [OWNER-PID]
launch() {
  check_machine "$1"
  ! live_pid supervisor >/dev/null || die "the cluster $DRAINWELL_CLUSTER is already up"
  clean_up
  (umask 077 && mkdir -p "$state")
  mkdir "$state/log"
  say "Starting the local cluster $DRAINWELL_CLUSTER"
  DRAINWELL_OWN_STATE=$state setsid "$root/tests/cluster" supervise "$@" </dev/null >"$state/log/init" 2>&1 &
  local supervisor=$!
  echo $supervisor >"$state/supervisor.pid"
  trap down EXIT
  until [[ -e $state/ready ]]; do
    [[ ! -e $state/failed && -e /proc/$supervisor ]] || die "the cluster did not start:"$'\n'"$(tail -n 30 "$state/log/init")"
    sleep 0.3
  done
}

supervise() {
  trap clean_up EXIT
  trap exit TERM
  setpriv --pdeathsig KILL unshare --net --mount --pid --uts --fork --kill-child "$root/tests/local-cluster/init" "$1" &
  local namespaces=$! owner=${2:-$$}
  while [[ -e /proc/$namespaces && -e /proc/$owner ]] && ! grep -qs '^State:.Z' "/proc/$owner/status"; do
    sleep 1 &
    wait $!
  done
  # Whoever waits for the start reads the log first, and then ends this process.
  [[ -e $state/ready || ! -e /proc/$owner ]] || { touch "$state/failed" && await 10 false; }
}

clean_up() {
  local pid hierarchy folder
  if pid=$(live_pid init); then
    kill -KILL "$pid"
    await 60 test ! -e "/proc/$pid" || die "process $pid of the cluster does not end"
  fi
  for hierarchy in $(cgroup_hierarchies); do
    for folder in "$hierarchy/$cgroup" "$hierarchy/$cgroup"-local-*; do
      [[ ! -d $folder ]] || await 10 find "$folder" -depth -type d -delete || true
    done
  done
  rm -rf "$state"
}

# Sets `nodes` from the leading flag, and `rest` to the arguments after it.
read_nodes() {
  nodes=1
  case ${1:-} in
    --no-node) nodes=0 && shift ;;
    --nodes | --nodes=*)
      if [[ $1 == *=* ]]; then nodes=${1#*=}; else nodes=${2:-} && shift; fi
      [[ $nodes =~ ^[1-9]$ ]] || die "--nodes takes a number from 1 to 9"
      shift
      ;;
  esac
  rest=("$@")
}

up() {
  ! external || die "up starts the local cluster; unset DRAINWELL_KUBECONFIG"
  local nodes rest
  read_nodes "$@"
  ((${#rest[@]} == 0)) || usage
  launch "$nodes"
  trap - EXIT
}

down() {
  ! entered || die "down cannot be run from inside the cluster"
  local pid
  if pid=$(live_pid supervisor); then
    kill "$pid"
    await 90 test ! -e "$state" || true
  fi
  clean_up
}

with() {
  local nodes rest
  read_nodes "$@"
  ((${#rest[@]})) || usage
  if ! external; then
    choose_cluster "run-$$"
    launch "$nodes" $$
  fi
  "${rest[@]}"
}

inside() {
  local pid kubeconfig
  if entered; then
    "$@"
  elif external; then
    [[ -r $DRAINWELL_KUBECONFIG ]] || die "cannot read DRAINWELL_KUBECONFIG, $DRAINWELL_KUBECONFIG"
    need kubectl helm
    kubeconfig=$(realpath "$DRAINWELL_KUBECONFIG")
    DRAINWELL_KUBECONFIG=$kubeconfig KUBECONFIG=$kubeconfig "$@"
  else
    pid=$(live_pid init) || die "the cluster $DRAINWELL_CLUSTER is not up; start it with tests/cluster up"
    nsenter --target "$pid" --net --mount --pid --uts env --chdir "$PWD" \
      -u http_proxy -u https_proxy -u HTTP_PROXY -u HTTPS_PROXY "DRAINWELL_CLUSTER_DIR=$state" \
      "DRAINWELL_KUBECONFIG=$state/admin.kubeconfig" "KUBECONFIG=$state/admin.kubeconfig" \
      "KUBECACHEDIR=$state/kubectl-cache" "$@"
  fi
}
