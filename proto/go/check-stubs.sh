#!/usr/bin/env bash
# Fails if the committed stubs are not what the schema generates.
set -euo pipefail
cd "$(dirname "$0")"

fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT
buf generate --output "$fresh"
if ! diff --recursive --brief gen "$fresh/gen"; then
  echo "The Go stubs are out of date: run \`make generate\`." >&2
  exit 1
fi
