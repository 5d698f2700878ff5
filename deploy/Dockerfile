# From the repository's root:
#   docker build -f deploy/Dockerfile --target coordinator -t REGISTRY/drainwell-coordinator:TAG .
#   docker build -f deploy/Dockerfile --target sidecar -t REGISTRY/drainwell-sidecar:TAG .
# For both architectures under one tag, use `docker buildx build --platform linux/amd64,linux/arm64 --push`. It
# cross-compiles, and so needs no emulator.
# The target `testbed` is the ingester and writer that the demo and the tests run.
# The tests pack their images with deploy/pack-image, and this file has not been built.

FROM --platform=$BUILDPLATFORM rust:1.95-bookworm AS source
ARG BUILDARCH TARGETARCH
RUN [ "$TARGETARCH" = "$BUILDARCH" ] || { \
      apt-get update && apt-get install --yes --no-install-recommends "crossbuild-essential-$TARGETARCH" && \
      rustup target add aarch64-unknown-linux-gnu x86_64-unknown-linux-gnu; }
ENV ARCHITECTURE=$TARGETARCH
WORKDIR /src
COPY . .

FROM source AS build-coordinator
RUN built=$(deploy/build-program drainwell-coordinator "$ARCHITECTURE") && cp "$built" /

FROM source AS build-sidecar
RUN built=$(deploy/build-program drainwell-sidecar "$ARCHITECTURE") && cp "$built" /

FROM source AS build-testbed
RUN built=$(deploy/build-program drainwell-testbed "$ARCHITECTURE") && cp "$built" /

FROM debian:bookworm-slim AS runtime
USER 65532:65532

FROM runtime AS testbed
COPY --from=build-testbed /drainwell-testbed /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/drainwell-testbed"]

FROM runtime AS sidecar
COPY --from=build-sidecar /drainwell-sidecar /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/drainwell-sidecar"]

FROM runtime AS coordinator
COPY --from=build-coordinator /drainwell-coordinator /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/drainwell-coordinator"]
