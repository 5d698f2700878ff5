# shellcheck shell=bash
# Runs tests/testbed/ingester.yaml in the default namespace of the local cluster.

: "${root:?}"

kubectl() { "$root/tests/cluster" exec kubectl "$@"; }

# One number from the ledger's tally.
tally() { kubectl get --raw /api/v1/namespaces/default/pods/ledger:8080/proxy/tally | jq -e "$1"; }

is_draining() { kubectl get pod "$1" --output json | jq -e '.metadata.annotations["drainwell.dev/prepared-at"]'; }

# start_ingester REPLICAS: returns once each pod has taken writes.
start_ingester() {
  await 60 kubectl get serviceaccount default || die "the namespace has no service account"
  sed "s/replicas: 2/replicas: $1/" "$root/tests/testbed/ingester.yaml" | kubectl apply --filename - >/dev/null
  await 180 tally ".by_pod | length == $1" || die "writes did not reach $1 pods"
}
