#!/usr/bin/env bash
# Builds what a user downloads into dist/, for this machine's architecture, with no container engine.
#
#   REGISTRY       where the images will be pushed; default localhost
#   DOWNLOAD_URL   where the plugin's archive will be published; default this folder
set -euo pipefail
cd "$(dirname "$0")/.."

version=$(helm show chart deploy/chart | sed -n 's/^appVersion: //p')
target=$(rustc --print host-tuple)
arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
registry=${REGISTRY:-localhost}
[[ $target == *-linux-gnu ]] || { echo "The images must be built on Linux with glibc, not on $target" >&2; exit 1; }

# Static programs need no base image, and run on any distribution.
RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --release --target "$target" \
  --package sluice-planner --package sluice-actuator --package sluice-gauge --package kubectl-sluice --bins
programs=${CARGO_TARGET_DIR:-target}/$target/release

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
rm -rf dist && mkdir dist
pack() { tar --create --owner=0 --group=0 --numeric-owner --sort=name --mtime=@0 "$@"; }

for name in sluice-planner sluice-actuator sluice-gauge; do
  root=$scratch/$name layout=$scratch/$name.oci
  install -D -m 755 "$programs/$name" "$root/usr/local/bin/$name"
  # For TLS to a collector or a provider whose certificate a public authority has signed.
  install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
  install -D -m 644 LICENSE "$root/LICENSE"
  pack --file "$root.tar" --mode=a+rX -C "$root" .
  umoci init --layout "$layout"
  umoci new --image "$layout:$version"
  umoci raw add-layer --image "$layout:$version" "$root.tar"
  umoci config --image "$layout:$version" --config.entrypoint "/usr/local/bin/$name" --config.user 65532:65532 \
    --config.label "org.opencontainers.image.version=$version"
  umoci gc --layout "$layout"
  pack --file "dist/$name-$version-linux-$arch.oci.tar" -C "$layout" oci-layout index.json blobs
done

cp -R deploy/chart "$scratch/chart"
sed -i "s|^  registry: .*|  registry: $registry|" "$scratch/chart/values.yaml"
helm package "$scratch/chart" --destination dist >/dev/null
cp deploy/chart/values-managed.yaml dist/
{
  cat deploy/base/namespace.yaml
  helm template sluice "$scratch/chart" --namespace sluice-system --kube-version 1.33.0 --no-hooks \
    --values deploy/chart/values-managed.yaml
} >"dist/sluice-$version.yaml"

archive=kubectl-sluice-$version-linux-$arch.tar.gz
pack --gzip --file "dist/$archive" LICENSE -C "$programs" kubectl-sluice
sum=$(sha256sum <"dist/$archive")
cat >dist/sluice.krew.yaml <<MANIFEST
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: sluice
spec:
  version: v$version
  shortDescription: Check, drain and account for the pods that leave nodes
  description: Drains nodes with Sluice, says what holds a drain, and checks which workloads would lose requests.
  platforms:
    - selector:
        matchLabels: {os: linux, arch: $arch}
      uri: ${DOWNLOAD_URL:-.}/$archive
      sha256: ${sum%% *}
      bin: kubectl-sluice
MANIFEST

(cd dist && sha256sum -- * >"$scratch/sums") && mv "$scratch/sums" dist/SHA256SUMS
ls -lh dist
