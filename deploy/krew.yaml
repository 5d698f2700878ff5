# The plugin's krew manifest. deploy/pack-plugin fills in the version, and adds a platform for each archive.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: drainwell
spec:
  version: vVERSION
  shortDescription: Show, cancel and rehearse pod drains
  description: |
    Drainwell drains stateful pods before a scale-down, an update or an eviction
    removes them. This plugin shows what each leaving pod waits for and how long
    it has left. It cancels, resumes, forces and rehearses drains, restarts a
    workload one drained pod at a time, and checks manifests.
  caveats: |
    Drainwell must be installed in the cluster.

    For shell completion, save these two lines on your PATH as an executable
    named kubectl_complete-drainwell:

      #!/bin/sh
      exec kubectl-drainwell __complete -- "$@"
  platforms:
