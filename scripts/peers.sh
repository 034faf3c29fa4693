#!/usr/bin/env bash
# Builds descheduler and the Argo Rollouts controller, once, and links them into .cache/bin. Argo's CRDs lie beside it.
set -euo pipefail

readonly LIBRARIES=1.37.2
readonly DESCHEDULER=sigs.k8s.io/descheduler@v0.36.0 ARGO=github.com/argoproj/argo-rollouts@v1.10.0
root=$(cd "$(dirname "$0")/.." && pwd)
folder=${SLUICE_TOOLS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/sluice}/peers-${DESCHEDULER#*@}-${ARGO#*@}

if [[ ! -e $folder/complete ]]; then
  echo "Building descheduler and Argo Rollouts, which takes some minutes" >&2
  build=("$root/scripts/go-build.sh" "$LIBRARIES")
  "${build[@]}" "$folder/descheduler" "${DESCHEDULER%@*}/cmd/descheduler" -require "$DESCHEDULER"
  # Argo is written against a fork of this library.
  fork=$(awk '$1 ~ /telegram-bot-api/ && $2 == "=>" { print $1 "=" $3 "@" $4 }' "$(go list -m -f '{{.GoMod}}' "$ARGO")")
  "${build[@]}" "$folder/argo-rollouts" "${ARGO%@*}/cmd/rollouts-controller" -require "$ARGO" -replace "$fork"
  mkdir -p "$folder/crds"
  install -m 644 "$(go env GOMODCACHE)/$ARGO"/manifests/crds/*-crd.yaml "$folder/crds"
  touch "$folder/complete"
fi
mkdir -p "$root/.cache/bin"
ln -sf "$folder"/{descheduler,argo-rollouts} "$root/.cache/bin"
