#!/usr/bin/env bash
# Makes third-party programs available on a PATH that starts with .cache/bin.
#
#   scripts/tools.sh TOOL...
#
# Each comes from the first of: PATH, KUBEBUILDER_ASSETS, an earlier download, conda-forge (through
# micromamba, mamba or conda), Debian's package (unpacked, not installed), its maker's release (checked
# against the maker's checksum file) and, for Kubernetes' own programs, a build of its Go module.
#
#   KUBERNETES_VERSION    use exactly this version, such as 1.37.2, whatever is on PATH
#   SLUICE_TOOLS_CACHE    where downloads are kept; default ~/.cache/sluice
#   SLUICE_TOOLS_BIN      where the links go; default .cache/bin
#   SLUICE_TOOLS_MIRROR   fetch https://HOST/PATH from $SLUICE_TOOLS_MIRROR/HOST/PATH
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
cache=${SLUICE_TOOLS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/sluice}
bin=${SLUICE_TOOLS_BIN:-$root/.cache/bin}

system=$(uname -s)
os=$(tr '[:upper:]' '[:lower:]' <<<"$system")
machine=$(uname -m)
case $machine in
  x86_64) arch=amd64 ;;
  aarch64) arch=arm64 ;;
  *) arch=$machine ;;
esac

# Sets the tool's conda-forge `package` and pinned `version`, and where its maker publishes the `release`
# and its `checksums`. A tool that lacks one of these sources has a `debian` package.
describe() {
  local base
  package=$1 debian='' release='' checksums='' go_package=''
  case $1 in
    kube-apiserver | kube-controller-manager | kube-scheduler | kubelet | kube-proxy | kubectl)
      case $1 in
        kubectl) package=kubernetes-client ;;
        kubelet | kube-proxy) package=kubernetes-node ;;
        *) package=kubernetes-server ;;
      esac
      version=${KUBERNETES_VERSION:-1.34.3}
      release=dl.k8s.io/release/v$version/bin/$os/$arch/$1 checksums=$release.sha256
      go_package=k8s.io/kubernetes/cmd/$1
      ;;
    etcd | etcdctl)
      # conda-forge has only an old version, of which etcd published nothing for macOS on arm64.
      local current=v3.6.5 format=tar.gz
      [[ $os != darwin ]] || format=zip
      package=etcd version=3.4.16 base=github.com/etcd-io/etcd/releases/download/$current
      release=$base/etcd-$current-$os-$arch.$format checksums=$base/SHA256SUMS
      ;;
    buf)
      version=1.66.0 base=github.com/bufbuild/buf/releases/download/v$version
      release=$base/buf-$system-$machine checksums=$base/sha256.txt
      ;;
    grpcurl)
      version=1.9.3 base=github.com/fullstorydev/grpcurl/releases/download/v$version/grpcurl_$version
      release=${base}_${os/darwin/osx}_${arch/amd64/x86_64}.tar.gz checksums=${base}_checksums.txt
      ;;
    kustomize)
      version=5.8.1 base=github.com/kubernetes-sigs/kustomize/releases/download/kustomize/v$version
      release=$base/kustomize_v${version}_${os}_$arch.tar.gz checksums=$base/checksums.txt
      ;;
    helm)
      package=kubernetes-helm version=4.2.0
      release=get.helm.sh/helm-v$version-$os-$arch.tar.gz checksums=$release.sha256sum
      ;;
    umoci)
      package='' debian=umoci version=0.5.0 base=github.com/opencontainers/umoci/releases/download/v$version
      release=$base/umoci.$os.$arch checksums=$base/umoci.sha256sum
      ;;
    kubectl-krew) version=0.5.0 ;;
    traefik)
      version=3.7.1 base=github.com/traefik/traefik/releases/download/v$version/traefik_v$version
      release=${base}_${os}_$arch.tar.gz checksums=${base}_checksums.txt
      ;;
    promtool | prometheus)
      package='' debian=prometheus version=2.42.0
      base=github.com/prometheus/prometheus/releases/download/v$version
      release=$base/prometheus-$version.$os-$arch.tar.gz checksums=$base/sha256sums.txt
      ;;
    cargo-deny)
      local target=unknown-linux-musl
      [[ $os != darwin ]] || target=apple-darwin
      version=0.19.0 base=github.com/EmbarkStudios/cargo-deny/releases/download/$version
      release=$base/cargo-deny-$version-${machine/arm64/aarch64}-$target.tar.gz checksums=$release.sha256
      ;;
    go | gofmt)
      package=go-nocgo version=1.26.3
      release=dl.google.com/go/go$version.$os-$arch.tar.gz checksums=$release.sha256
      ;;
    python3) package=python version=3.12 ;;
    shellcheck) debian=shellcheck version=0.11.0 ;;
    *) return 1 ;;
  esac
}

# Each `from_*` prints the tool's path, or fails and says why on stderr.

from_machine() {
  local folder folders
  IFS=: read -ra folders <<<"$PATH:${KUBEBUILDER_ASSETS:-}"
  for folder in "${folders[@]}"; do
    if [[ -n $folder && ! $folder -ef $bin && -f $folder/$1 && -x $folder/$1 ]] && will_do "$folder/$1"; then
      echo "$(cd "$folder" && pwd)/$1"
      return
    fi
  done
  echo "  no suitable one is on PATH or in KUBEBUILDER_ASSETS" >&2
  return 1
}

will_do() {
  [[ -n ${KUBERNETES_VERSION:-} && $package == kubernetes-* && $package != kubernetes-helm ]] || return 0
  [[ $("$1" --version 2>/dev/null || "$1" version --client 2>/dev/null) =~ v"$version"($|[^0-9]) ]]
}

from_cache() {
  local folder
  for folder in "$cache/conda/$package-$version" "$cache/debian/$debian/usr" "$cache"/{releases,built}/"$1-$version"; do
    if [[ -e $folder/complete && -x $folder/bin/$1 ]]; then
      echo "$folder/bin/$1"
      return
    fi
  done
  return 1
}

from_conda() {
  local conda prefix=$cache/conda/$package-$version
  [[ -n $package ]] || return
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "  micromamba, mamba and conda are not installed" >&2
    return 1
  fi
  echo "Fetching $package $version from conda-forge" >&3
  rm -rf "$prefix"
  if ! "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "$package=$version" >"$scratch/conda.log" 2>&1; then
    echo "  conda-forge did not provide $package $version:" >&2
    tail -n 5 "$scratch/conda.log" | sed 's/^/    /' >&2
    return 1
  fi
  touch "$prefix/complete"
  from_cache "$1"
}

from_debian() {
  local folder=$cache/debian/$debian
  [[ -n $debian ]] && command -v apt-get >/dev/null || return
  echo "Fetching Debian's $debian" >&3
  if ! (cd "$scratch" && apt-get download -qq "$debian" >apt.log 2>&1); then
    echo "  apt-get cannot download $debian; try apt-get update" >&2
    return 1
  fi
  mkdir -p "$folder" && dpkg-deb --extract "$scratch/${debian}"_*.deb "$folder" || return
  touch "$folder/usr/complete"
  from_cache "$1"
}

from_release() {
  local folder=$cache/releases/$1-$version file=${release##*/} expected actual
  if [[ -z $release ]]; then
    echo "  its maker publishes no release with a checksum" >&2
    return 1
  fi
  echo "Fetching $file" >&3
  download "$checksums" "$scratch/checksums" && download "$release" "$scratch/$file" || return
  # A checksum file holds either one bare sum, or a sum and a name on each line.
  expected=$(awk -v file="$file" 'NF == 1 || $2 == file || $2 == "*" file { print $1; exit }' "$scratch/checksums")
  actual=$(sha256 <"$scratch/$file")
  if [[ $expected != "${actual%% *}" ]]; then
    echo "  $file has the SHA-256 ${actual%% *}, but its maker lists ${expected:-none}" >&2
    return 1
  fi
  rm -rf "$folder" && mkdir -p "$folder/bin" "$folder/unpacked" || return
  if [[ $file == *.tar.gz || $file == *.zip ]]; then
    # The only zip files are for macOS, whose tar reads them.
    tar -xf "$scratch/$file" -C "$folder/unpacked" || return
    ln -s "$(find "$folder/unpacked" -maxdepth 3 -type f -name "$1" | head -n 1)" "$folder/bin/$1" || return
  else
    install -m 755 "$scratch/$file" "$folder/bin/$1" || return
  fi
  touch "$folder/complete"
  from_cache "$1"
}

from_module() {
  local folder=$cache/built/$1-$version
  [[ -n $go_package ]] || return
  if ! command -v go >/dev/null; then
    echo "  Go is not installed, so it cannot be built" >&2
    return 1
  fi
  echo "Building $1 $version from its Go module, which takes some minutes" >&3
  if ! "$root/scripts/go-build.sh" "$version" "$folder/bin/$1" "$go_package" >"$scratch/go.log" 2>&1; then
    echo "  its Go module does not build:" >&2
    tail -n 5 "$scratch/go.log" | sed 's/^/    /' >&2
    return 1
  fi
  touch "$folder/complete"
  from_cache "$1"
}

download() {
  local url=${SLUICE_TOOLS_MIRROR:-https:/}/$1 error
  if ! error=$(curl --fail --silent --show-error --location --retry 2 --output "$2" "$url" 2>&1); then
    echo "  cannot download $url: $error" >&2
    return 1
  fi
}

sha256() {
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi
}

locate() {
  from_machine "$1" || from_cache "$1" || from_conda "$1" || from_debian "$1" || from_release "$1" || from_module "$1"
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
exec 3>&2
mkdir -p "$bin" "$cache"
cache=$(cd "$cache" && pwd)
status=0
for tool; do
  if ! describe "$tool"; then
    echo "$tool is not a tool that $0 knows" >&2
    status=1
  elif path=$(locate "$tool" 2>"$scratch/why"); then
    rm -f "$bin/$tool"
    # A version manager's shim may look itself up on PATH, and must not find a link to itself.
    [[ $(type -P "$tool") == "$path" ]] || ln -s "$path" "$bin/$tool"
  else
    rm -f "$bin/$tool"
    { echo "$tool $version is missing:" && cat "$scratch/why" && echo "  Install it on PATH and try again."; } >&2
    status=1
  fi
done
exit $status
