# shellcheck shell=bash
# The Python that runs the scripts in tests/real-programs, with the applications' clients.

: "${root:?}" "${cache:?}"
sources=$root/tests/real-programs
venv=$cache/pypi/presets

fetch_senders() {
  ! cmp -s "$sources/requirements.txt" "$venv/requirements.txt" || return 0
  say "Fetching the senders into $venv"
  python3 -m venv --clear "$venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$sources/requirements.txt"
  cp "$sources/requirements.txt" "$venv"
}
