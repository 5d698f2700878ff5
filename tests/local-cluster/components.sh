# shellcheck shell=bash
# Starts and kills the cluster's programs, and cuts its network. All of this runs inside its namespaces.

: "${state:?}" "${cache:?}"
# The first node, which also runs the control plane and the name server.
control_ip=10.88.0.1
# The pods of all nodes.
pod_range=10.88.0.0/15
sidecar_port=9820

if [[ $(type -P iptables) == "$cache"/* ]]; then
  XTABLES_LIBDIR=$cache/debian/usr/lib/$(uname -m)-linux-gnu/xtables
  export XTABLES_LIBDIR
fi

# component PROGRAM ARG...: starts it, and records how, so that it can be started again.
component() {
  mkdir -p "$state/components"
  printf '%s\0' "$@" >"$state/components/$1"
  spawn "$1"
}

spawn() {
  local command
  mapfile -d '' command <"$state/components/$1"
  # Collecting garbage less often trades memory for the CPU that the tests need.
  GOGC=400 setsid env --chdir "$state" "${command[@]}" </dev/null >>"$state/log/$1" 2>&1 &
  echo $! >"$state/components/$1.pid"
}

# expect COMPONENT COMMAND...: waits until the command shows that the component works.
expect() {
  local name=$1
  shift
  await 180 "$@" || die "$name is not working; its log ends:"$'\n'"$(tail -n 10 "$state/log/$name")"
}

check_component() {
  [[ -f $state/components/${1:-} ]] ||
    die "name a component: $(find "$state/components" -type f ! -name '*.pid' -printf '%f ')"
}

stop_now() {
  check_component "$@"
  local pid
  pid=$(cat "$state/components/$1.pid" 2>/dev/null) || return 0
  rm "$state/components/$1.pid"
  kill -KILL "$pid" 2>/dev/null || true
  await 30 test ! -e "/proc/$pid" || die "$1 does not end"
}

start_now() {
  check_component "$@"
  [[ -e $state/components/$1.pid && -e /proc/$(<"$state/components/$1.pid") ]] || spawn "$1"
  [[ $1 != kube-apiserver ]] || expect "$1" kubectl get --raw /readyz
}

# The mangle table is ours alone: kube-proxy accepts established connections early in the filter table.
# The kubelet's probes and the API server's proxy come from the node, and are not forwarded.
cut_rule() {
  iptables --wait -t mangle "$1" FORWARD -p tcp -d "${2:-$pod_range}" ! -s $control_ip --dport $sidecar_port -j DROP
}

cut_now() { cut_rule --check "$@" 2>/dev/null || cut_rule --append "$@"; }

mend_now() {
  if (($#)); then
    ! cut_rule --check "$1" 2>/dev/null || cut_rule --delete "$1"
  else
    iptables --wait -t mangle --flush FORWARD
  fi
}
