# shellcheck shell=bash
# Installs another project's controller from its release manifest, with programs that were given by path as its images.

: "${root:?}"

# Prints the absolute path of a program.
given_program() {
  [[ -f $1 && -x $1 ]] || die "$1 is not a program"
  realpath "$1"
}

# given_manifest FILE PATTERN DESCRIPTION: prints the absolute path of a file that has a line with the pattern.
given_manifest() {
  grep -qsE "$2" "$1" || die "$1 is not $3"
  realpath "$1"
}

# Builds the images' programs and a test target, so that no cluster idles meanwhile.
build_for_given() {
  [[ ! ${DRAINWELL_KUBECONFIG:-} ]] || die "this installs another controller, so it runs only on a cluster of its own"
  need jq
  cargo build --locked --workspace --bins
  cargo test --locked --workspace --no-run --test "$1"
}

# install_given NAMESPACE MANIFEST DEPLOYMENT=PROGRAM...
# Any other object that names an image is left out, since the cluster can pull none.
# The resources are replaced: the local nodes offer no ephemeral storage, and a pod that requests no CPU is starved.
install_given() {
  local namespace=$1 manifest=$2 given names=()
  local kubectl=("$root/tests/cluster" exec kubectl)
  shift 2
  for given in "$@"; do
    names+=("${given%%=*}")
    say "Loading ${given#*=}"
    "$root/tests/cluster" image "localhost/${given%%=*}:given" "${given#*=}"
  done
  "${kubectl[@]}" get namespace "$namespace" >/dev/null 2>&1 || "${kubectl[@]}" create namespace "$namespace" >/dev/null
  # An empty local patch turns YAML of any kind into JSON.
  "${kubectl[@]}" patch --local --filename - --type merge --patch '{}' --output json <"$manifest" |
    jq --arg namespace "$namespace" --args '
      .metadata.namespace //= $namespace
      | .metadata.name as $name
      | if .kind == "Deployment" and any($ARGS.positional[]; . == $name) then
          .spec.template.spec.containers[0] |= del(.command) + {
            image: "localhost/\($name):given", imagePullPolicy: "Never", resources: {requests: {cpu: "300m"}}
          }
        else
          select([.. | objects | .image | strings] == [])
        end' "${names[@]}" |
    "${kubectl[@]}" apply --server-side --filename - >/dev/null
  for given in "${names[@]}"; do
    "${kubectl[@]}" rollout status "deployment/$given" --namespace "$namespace" --timeout 300s >/dev/null || {
      "${kubectl[@]}" get pods,events --namespace "$namespace"
      print_log "$namespace" "$given"
      die "$given did not start"
    }
  done
}

# print_log NAMESPACE DEPLOYMENT
print_log() {
  say "The end of the log of $2"
  "$root/tests/cluster" exec kubectl logs "deployment/$2" --namespace "$1" --tail 40
}
