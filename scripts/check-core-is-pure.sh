#!/usr/bin/env bash
# Fails if the planning core depends on an async runtime, gRPC or a Kubernetes client.
set -euo pipefail

crates=$(cargo tree --locked --package sluice-plan --all-features --edges normal --prefix none)
if grep -E '^(tokio|tonic|kube)[ -]' <<<"$crates"; then
  echo "sluice-plan must not depend on the crates above" >&2
  exit 1
fi
