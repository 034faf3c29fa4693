#!/usr/bin/env bash
# Runs each target in tests/fuzz for so many seconds. Corpora and failing inputs are kept in target/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=$1 work=$PWD/target/fuzz

# The code has no `unsafe`, so it needs no sanitizer, and with none it needs no nightly Rust.
options=(--fuzz-dir tests/fuzz --target-dir "$work" --sanitizer none --features link --codegen-units 16)
export CARGO_PROFILE_RELEASE_LTO=off
cargo fuzz build "${options[@]}"
for target in $(cargo fuzz list --fuzz-dir tests/fuzz); do
  mkdir -p "$work/corpus/$target"
  seeds=()
  case $target in
    input) seeds=(proto/examples) ;;
    *) [[ ! -d tests/fuzz/seeds/$target ]] || seeds=("tests/fuzz/seeds/$target") ;;
  esac
  cargo fuzz run "${options[@]}" "$target" "$work/corpus/$target" "${seeds[@]}" -- \
    -max_total_time="$seconds" -timeout=10 -artifact_prefix="$work/$target-" -verbosity=0 -print_final_stats=1
done
