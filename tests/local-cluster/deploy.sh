# shellcheck shell=bash
# Puts the working tree's images and chart into the cluster.

: "${root:?}" "${state:?}"
registry=${DRAINWELL_REGISTRY:-localhost}

import_on_every_node() {
  local import=(ctr --namespace k8s.io images import "$1") file
  inside "${import[@]}" || return
  for file in "$state"/nodes/*/node.pid; do
    [[ ! -e $file ]] || inside nsenter --target "$(<"$file")" --mount "${import[@]}" || return
  done
}

# load_image NAME:TAG PROGRAM [OPTION]...
load_image() {
  local archive loader=(import_on_every_node) status=0
  if external; then
    [[ ${DRAINWELL_LOAD_IMAGE:-} ]] ||
      die "set DRAINWELL_LOAD_IMAGE to a command that loads an image archive, such as 'kind load image-archive'," \
        "or DRAINWELL_REGISTRY to where the images are"
    read -ra loader <<<"$DRAINWELL_LOAD_IMAGE"
  fi
  archive=$(mktemp)
  "$root/deploy/pack-image" "$archive" "$@" && "${loader[@]}" "$archive" >/dev/null || status=$?
  rm "$archive"
  return $status
}

# Succeeds if the local cluster has this very program already. Otherwise copies it, out of the next build's way.
is_loaded() {
  local built
  built=$(cargo_output "debug/$1")
  ! external && [[ -e $state/bin/$1.loaded ]] && cmp -s "$built" "$state/bin/$1" && return
  mkdir -p "$state/bin"
  rm -f "$state/bin/$1" "$state/bin/$1.loaded"
  cp "$built" "$state/bin/$1" || die "$1 is not built"
  return 1
}

install_chart() {
  local flags=()
  # Helm 4 applies on the server, where a test that scaled the coordinator has become the field's owner.
  [[ $(inside helm version --short) == v3* ]] || flags+=(--force-conflicts)
  inside kubectl apply --server-side --filename - >/dev/null <<YAML
apiVersion: v1
kind: Namespace
metadata: {name: drainwell, labels: {pod-security.kubernetes.io/enforce: restricted}}
YAML
  inside helm upgrade --install drainwell "$root/deploy/chart" --namespace drainwell --reset-values \
    --history-max 2 --values "$root/tests/local-cluster/values.yaml" "${flags[@]}" \
    --set "coordinator.image=$registry/drainwell-coordinator:dev,sidecar.image=$registry/drainwell-sidecar:dev" \
    "$@" >/dev/null
  [[ ! -e $state/coordinator-changed ]] ||
    inside kubectl delete pods --namespace drainwell --selector app.kubernetes.io/name=drainwell >/dev/null
  rm -f "$state/coordinator-changed"
  inside kubectl rollout status deployment --namespace drainwell --timeout 180s >/dev/null || {
    inside kubectl get pods,events --namespace drainwell
    inside kubectl logs --namespace drainwell --selector app.kubernetes.io/name=drainwell --tail 30
    die "the coordinator did not become ready"
  }
}

deploy() {
  local build=yes chart=yes flag program programs=(drainwell-testbed drainwell-sidecar drainwell-coordinator)
  for flag in "$@"; do
    case $flag in
      --no-build) build= ;;
      --no-chart) chart='' programs=(drainwell-testbed drainwell-sidecar) ;;
      *) usage ;;
    esac
  done
  inside true
  if [[ ! ${DRAINWELL_REGISTRY:-} ]]; then
    # The tests run the plugin's two programs from the build.
    [[ ! $build ]] || (cd "$root" && cargo build --workspace "${programs[@]/#/--bin=}" --bin 'kubectl*')
    for program in "${programs[@]}"; do
      is_loaded "$program" && continue
      say "Loading the image $registry/$program:dev"
      load_image "$registry/$program:dev" "$state/bin/$program"
      touch "$state/bin/$program.loaded"
      [[ $program != drainwell-coordinator ]] || touch "$state/coordinator-changed"
    done
  fi
  [[ ! $chart ]] || { say "Installing the chart" && install_chart --description "tests/cluster deploy"; }
}
