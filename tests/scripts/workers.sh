# shellcheck shell=bash
# The files of an image that has Celery, Sidekiq, Temporal's SDK and Redis. It needs Debian's apt-get, and pip.

: "${cache:?}"
files=$cache/workers

# Unpacks Python, Sidekiq and Redis with all that they depend on, and the Python packages beside them.
fetch_workers() {
  [[ ! -e $files/complete || ! -d $files/python/temporalio ]] || return 0
  local debs=$files/apt/archives deb link
  local apt=(apt-get -qq -o Debug::NoLocking=1 -o "Dir::Cache=$files/apt" -o "APT::Sandbox::User=$(id -un)"
    -o Dir::State::Status=/dev/null -o "Dir::State::Lists=$files/apt/lists")
  say "Fetching Celery, Sidekiq, Temporal's SDK and Redis into $files"
  rm -rf "$files"
  mkdir -p "$debs/partial" "$files/apt/lists/partial" "$files/root"
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends \
    python3 ruby-sidekiq redis-server dash grep tzdata >/dev/null
  for deb in "$debs"/*.deb; do dpkg-deb --extract "$deb" "$files/root"; done
  rm -rf "$files/apt" "$files"/root/usr/share/{doc,locale,man}
  # Links are followed when the image is packed, and must not lead to this machine's files.
  find "$files/root" -lname '/*' | while read -r link; do ln -sfn "$files/root$(readlink "$link")" "$link"; done
  find "$files/root" \( -xtype l -o -lname '..' -o -lname '.' \) -delete
  # The image's Python may be older than the one that runs pip, and then the Redis client needs async-timeout.
  python3 -m pip install --quiet --disable-pip-version-check --no-compile --target "$files/python" \
    'celery[redis]>=5.5,<6' async-timeout 'temporalio>=1.20,<2'
  # The image is read-only and has no file times, so otherwise each command would compile all of Celery again.
  "$files/root/usr/bin/python3" -m compileall -q -f --invalidation-mode unchecked-hash \
    "$files/python" "$files"/root/usr/lib/python3.*
  sed -i '1s|.*|#!/usr/bin/python3|' "$files/python/bin/celery"
  touch "$files/complete"
}
