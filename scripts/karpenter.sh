#!/usr/bin/env bash
# Builds Karpenter with its own test provider, once, and links it as .cache/bin/karpenter. Its CRDs lie beside it.
set -euo pipefail

readonly MODULE=sigs.k8s.io/karpenter VERSION=v1.14.1
root=$(cd "$(dirname "$0")/.." && pwd)
folder=${SLUICE_TOOLS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/sluice}/karpenter-$VERSION

if [[ ! -e $folder/complete ]]; then
  echo "Building Karpenter $VERSION, which takes a few minutes" >&2
  GOBIN=$folder go install "$MODULE/kwok@$VERSION"
  source=$(go env GOMODCACHE)/$MODULE@$VERSION
  mkdir -p "$folder/crds"
  install -m 644 "$source"/{pkg,kwok}/apis/crds/*.yaml "$folder/crds"
  touch "$folder/complete"
fi
mkdir -p "$root/.cache/bin"
ln -sf "$folder/kwok" "$root/.cache/bin/karpenter"
