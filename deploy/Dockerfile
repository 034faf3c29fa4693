# From the repository's root:
#   docker build -f deploy/Dockerfile --target planner  -t REGISTRY/sluice-planner:VERSION .
#   docker build -f deploy/Dockerfile --target actuator -t REGISTRY/sluice-actuator:VERSION .
#   docker build -f deploy/Dockerfile --target gauge    -t REGISTRY/sluice-gauge:VERSION .

FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --locked --release --bin sluice-planner --bin sluice-actuator --bin sluice-gauge \
    && cp target/release/sluice-planner target/release/sluice-actuator target/release/sluice-gauge /usr/local/bin/

FROM gcr.io/distroless/cc-debian13:nonroot AS runtime
USER 65532:65532

FROM runtime AS planner
COPY --from=build /usr/local/bin/sluice-planner /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/sluice-planner"]

FROM runtime AS actuator
COPY --from=build /usr/local/bin/sluice-actuator /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/sluice-actuator"]

FROM runtime AS gauge
COPY --from=build /usr/local/bin/sluice-gauge /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/sluice-gauge"]
