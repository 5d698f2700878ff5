# shellcheck shell=bash
# Builds test programs with cargo and runs them: those in tests/e2e/tests against the cluster, the rest as they are.

: "${root:?}"

# Prints a line for each test program that cargo builds with these flags: its source, its manifest and its path.
build_tests() {
  need jq
  (cd "$root" && cargo test --workspace --no-run --message-format json-render-diagnostics "$@") |
    jq -r 'select(.executable and .profile.test) | [.target.src_path, .manifest_path, .executable] | @tsv' | sort
}

needs_cluster() { [[ $1 == "$root"/tests/e2e/tests/* ]]; }

# run_test SOURCE MANIFEST PROGRAM [ARG]...
run_test() (
  local source=$1 package=${2%/*} program=$3 copy
  shift 3
  say "Running ${source#"$root"/}"
  cd "$package" || exit
  export CARGO_MANIFEST_DIR=$package
  # Most of these tests wait rather than compute.
  needs_cluster "$source" || RUST_TEST_THREADS=${RUST_TEST_THREADS:-6} exec "$program" "$@"

  # The cluster has no route out, so a target's programs and images are fetched by its own script, beforehand.
  [[ ! -x ${source%/*}/setup ]] || "${source%/*}/setup" || exit
  copy=$(mktemp -d)
  trap 'rm -r "$copy"' EXIT
  cp "$program" "$copy/tests" || exit
  ! external || set -- --skip local_ "$@"
  # Every test gets a thread at once, and the harness decides whose turn it is.
  inside env "RUST_TEST_THREADS=${RUST_TEST_THREADS:-200}" "$copy/tests" "$@"
)

# Puts first the targets whose tests take the cluster one at a time, and so leave the processors to other work.
waiting_targets_first() {
  awk '{ print ($0 ~ "/tests/(faults|operations)/main.rs" ? 0 : 1) "\t" $0 }' | sort | cut -f 2-
}

cluster_tests() {
  local programs source manifest program status=0
  inside true
  if (($#)); then
    programs=$(build_tests --test "$1")
    shift
  else
    # tests/all has built them already.
    programs=${DRAINWELL_BUILT_TESTS:-$(build_tests --test '*')}
    programs=$(waiting_targets_first <<<"$programs")
  fi
  while IFS=$'\t' read -r source manifest program; do
    ! needs_cluster "$source" || run_test "$source" "$manifest" "$program" "$@" </dev/null || status=1
  done <<<"$programs"
  return $status
}
