#!/usr/bin/env bash
# Builds the released commit's programs into .cache/released, and its examples against today's libraries.
# It needs the git history.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly COMMIT=3ce190f34d2cba85352387490ae7218c42e0e94e
checkout=$PWD folder=$PWD/.cache/released
if [[ ! -e $folder/complete ]]; then
  mkdir -p "$folder"
  git archive "$COMMIT" | tar -x -C "$folder"
  (cd "$folder" && cargo build --locked --target-dir target \
    --package sluice-planner --package sluice-actuator --package kubectl-sluice --bins)
  touch "$folder/complete"
fi

# A user's own project, which depends on the checkout.
project=$folder/user
mkdir -p "$project/src/bin" "$project/go" "$folder/examples"
cp "$folder"/{proto/examples/plan_over_grpc,planner/core/examples/plan_in_process,actuator/examples/file_provider}.rs \
  "$project/src/bin"
cp Cargo.lock "$project"
cat >"$project/Cargo.toml" <<MANIFEST
[package]
name = "user"
edition = "2024"

[workspace]

[dependencies]
sluice-plan.path = "$checkout/planner/core"
sluice-proto = { path = "$checkout/proto", features = ["grpc"] }
tokio = { version = "1", features = ["full"] }
tonic = "0.14"

[profile.dev]
debug = false
MANIFEST
cargo build --manifest-path "$project/Cargo.toml" --target-dir "$folder/target"
cp "$folder"/target/debug/{plan_over_grpc,plan_in_process} "$folder/examples"

cp "$folder"/proto/go/example/{main.go,go.mod,go.sum} "$project/go"
go -C "$project/go" mod edit -replace "sluice.dev/sluice/proto/go=$checkout/proto/go"
go -C "$project/go" build -buildvcs=false -o "$folder/examples/controller"
