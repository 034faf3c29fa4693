#!/usr/bin/env bash
# Builds each released commit's programs into .cache/released/NAME/bin, and its examples against today's libraries
# into .cache/released/NAME/examples. It needs the git history.
set -euo pipefail
cd "$(dirname "$0")/.."

# Each is named after the format of what it stores on a cluster.
readonly RELEASES=(
  format-1=3ce190f34d2cba85352387490ae7218c42e0e94e
  format-2=1d100a273c853ebe0b9edf5161a639b4e5a14086
)
checkout=$PWD
# The releases share their dependencies. Today's build stays apart, since its crates and programs have the same names.
export CARGO_TARGET_DIR=$PWD/.cache/released/target

build_programs() {
  local folder=$1 commit=$2
  mkdir -p "$folder/bin"
  # With the commit's own file times, Cargo would take the other release's crates for this one's.
  git archive "$commit" | tar -xm -C "$folder"
  # Naming a test gives the dependencies the features that they have in `make test`, so a copy of target/ saves their build.
  (cd "$folder" && cargo build --locked --workspace --bin sluice-planner --bin sluice-actuator --test golden)
  cp "$CARGO_TARGET_DIR"/debug/sluice-{planner,actuator} "$folder/bin"
}

# A user's own project, which depends on the checkout.
build_examples() {
  local folder=$1 project=$1/user
  mkdir -p "$project/src/bin" "$folder/examples"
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
  cargo build --manifest-path "$project/Cargo.toml"
  cp "$CARGO_TARGET_DIR"/debug/{plan_over_grpc,plan_in_process} "$folder/examples"

  go -C "$folder/proto/go/example" mod edit -replace "sluice.dev/sluice/proto/go=$checkout/proto/go"
  go -C "$folder/proto/go/example" build -buildvcs=false -o "$folder/examples/controller"
  go -C "$folder/proto/go/example" vet ./...
}

for release in "${RELEASES[@]}"; do
  folder=$checkout/.cache/released/${release%=*}
  [[ -e $folder/bin/sluice-actuator ]] || build_programs "$folder" "${release#*=}"
  build_examples "$folder"
done
