#!/usr/bin/env bash
# Copies the version in Cargo.toml into the files that Helm and kustomize read as they are. With --check, it only compares.
set -euo pipefail
cd "$(dirname "$0")/.."

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
for file in deploy/chart/Chart.yaml $(grep -rl 'image: localhost/sluice-' deploy); do
  wanted=$(sed -E "s#^(version: |appVersion: | +image: localhost/sluice-[a-z]+:).*#\\1$version#" "$file")
  if [[ ${1:-} == --check ]]; then
    diff "$file" - <<<"$wanted" || { echo "$file does not have version $version: run make generate" >&2; exit 1; }
  else
    cat >"$file" <<<"$wanted"
  fi
done
