# The chart with its default values, in the namespace drainwell, without the install and uninstall checks.
# For another namespace or other values, use `helm template --no-hooks`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - drainwell.yaml
# Lets `images` change the sidecar's image too.
configurations:
  - sidecar-image.yaml
