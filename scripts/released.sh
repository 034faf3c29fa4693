#!/usr/bin/env bash
# Builds the programs and examples of the released commit into .cache/released, once. It needs the git history.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly COMMIT=3ce190f34d2cba85352387490ae7218c42e0e94e
folder=$PWD/.cache/released
[[ ! -e $folder/complete ]] || exit 0
mkdir -p "$folder"
git archive "$COMMIT" | tar -x -C "$folder"
(cd "$folder" && cargo build --locked --target-dir target \
  --package sluice-planner --package sluice-actuator --package kubectl-sluice --bins)
touch "$folder/complete"
