#!/usr/bin/env bash
# In a network namespace that stands for a dual-stack pod, prints what a client outside and one inside get from port 8080.
# The gate is shut, so 503 means that the sidecar was reached and 000 that it was not.
set -euo pipefail
# shellcheck source=tests/scripts/env.sh
source "$(dirname "$0")/../../../scripts/env.sh"

[[ ${1:-} == --in-pod ]] || exec unshare --net --pid --fork --kill-child --mount-proc "$0" --in-pod
sidecar=$(cargo_output debug/drainwell-sidecar)
state=$(mktemp -d)
trap 'rm -r "$state"' EXIT

unshare --net sleep 120 &
client=$!
has_own_network() { [[ $(readlink "/proc/$client/ns/net") != "$(readlink /proc/self/ns/net)" ]]; }
await 30 has_own_network
outside() { nsenter --target "$client" --net "$@"; }
ip link add pod type veth peer name client netns "$client"
ip -batch - <<<$'link set lo up\nlink set pod up\naddress add 192.0.2.1/24 dev pod\naddress add 2001:db8::1/64 dev pod nodad'
outside ip -batch - <<<$'link set client up\naddress add 192.0.2.2/24 dev client\naddress add 2001:db8::2/64 dev client nodad'

# The second run has to replace what the first one left.
export DRAINWELL_POD_IP=192.0.2.1,2001:db8::1
"$sidecar" redirect 1111=8080 2222=9090
"$sidecar" redirect 9822=7070 9821=8080
"$sidecar" --proxy :9821=:8080 --shed-period 0s --state-dir "$state" &
curl=(curl --silent --noproxy '*' --max-time 20 --output /dev/null --write-out '%{http_code} ')
await 30 "${curl[@]}" --fail --request POST http://127.0.0.1:9820/prepare-downscale
for url in http://192.0.2.1:8080 'http://[2001:db8::1]:8080'; do
  outside "${curl[@]}" --request POST "$url" || true
  "${curl[@]}" --request POST "$url" || true
done
outside "${curl[@]}" http://192.0.2.1:9820/ready
