# On a tag vVERSION this also pushes both images, for amd64 and arm64, and the chart with those as its defaults, to the
# repository variable REGISTRY (HOST/OWNER). It logs in with GitHub's token, or with the variable REGISTRY_USERNAME and
# the secret REGISTRY_PASSWORD.
name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      # The local cluster needs root.
      - run: sudo -E env "PATH=$PATH" tests/all

  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: sudo -E env "PATH=$PATH" tests/packages

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check advisories

  publish:
    if: github.ref_type == 'tag'
    needs: [test, packages, advisories]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
      - name: Check the tag and the registry
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qxF "version = \"$version\"" Cargo.toml || { echo "Cargo.toml is not at $version" && exit 1; }
          [[ $REGISTRY ]] || { echo "set the repository variable REGISTRY to HOST/OWNER" && exit 1; }
          echo "VERSION=$version" >>"$GITHUB_ENV"
      - name: Log in
        env:
          USERNAME: ${{ vars.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
      - uses: docker/setup-buildx-action@v3
      - name: Publish the images
        run: |
          for program in coordinator sidecar; do
            docker buildx build --file deploy/Dockerfile --target "$program" --platform linux/amd64,linux/arm64 \
              --tag "$REGISTRY/drainwell-$program:$VERSION" --push .
          done
      - name: Publish the chart, with those images as its defaults
        run: |
          sed -i "s|image: drainwell-|image: $REGISTRY/drainwell-|" deploy/chart/values.yaml
          helm package deploy/chart
          helm push "drainwell-$VERSION.tgz" "oci://$REGISTRY/charts"
