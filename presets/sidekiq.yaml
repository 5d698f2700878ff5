summary: Stops fetching, and stays until its jobs are done. That cannot be undone, so after a cancel the pod is replaced.
run-against: Sidekiq 6.4.1
needs:
  - that: A pod runs one Sidekiq process, which need not be process 1.
  - that: The image has sh and grep.
keys:
  delay: 0s
  delete-grace: 5m
  on-prepare: |
    - signal: TSTP sidekiq
  on-cancel: replace
  # The process's title says how many threads are busy, and is renewed with each heartbeat. The first condition finds
  # idle pods; the word in the second shows that the title is from after the signal.
  drained-when: |
    - exec: [sh, -c, "grep -qsa '^sidekiq .*[[]0 of' /proc/[0-9]*/cmdline"]
    - exec: [sh, -c, "grep -qsa '^sidekiq .*[[]0 of .* stopping' /proc/[0-9]*/cmdline"]
      after-prepare: true
