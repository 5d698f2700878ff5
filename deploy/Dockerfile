# From the repository's root:
#   docker build -f deploy/Dockerfile --target coordinator -t REGISTRY/drainwell-coordinator:TAG .
#   docker build -f deploy/Dockerfile --target sidecar -t REGISTRY/drainwell-sidecar:TAG .
# The target `testbed` is the ingester and writer that the demo and the tests run.
# The tests do not build this file; they pack their images with deploy/pack-image. Only the target `sidecar` has been
# built: with Buildah, on a Debian 12 root and a local toolchain in place of the two base images.

FROM rust:1.95-bookworm AS source
WORKDIR /src
COPY . .

FROM source AS build-coordinator
RUN cargo build --locked --release --package drainwell-coordinator

FROM source AS build-sidecar
RUN deploy/build-sidecar

FROM source AS build-testbed
RUN cargo build --locked --release --package drainwell-testbed

FROM debian:bookworm-slim AS runtime
USER 65532:65532

FROM runtime AS testbed
COPY --from=build-testbed /src/target/release/drainwell-testbed /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/drainwell-testbed"]

FROM runtime AS sidecar
COPY --from=build-sidecar /src/target/sidecar/drainwell-sidecar /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/drainwell-sidecar"]

FROM runtime AS coordinator
COPY --from=build-coordinator /src/target/release/drainwell-coordinator /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/drainwell-coordinator"]
