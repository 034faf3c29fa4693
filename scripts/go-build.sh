#!/usr/bin/env bash
# Builds a Kubernetes program, or one that is tested beside it, from its Go module.
#
#   scripts/go-build.sh KUBERNETES_VERSION OUTPUT PACKAGE [GO_MOD_EDIT_FLAG...]
#
# `go install` refuses such modules, since their go.mod files replace others. So a module of our own requires them, and
# puts each of Kubernetes' staging modules at its published version.
set -euo pipefail
version=v$1 output=$2 package=$3
shift 3

module=$(mktemp -d)
trap 'rm -rf "$module"' EXIT
cd "$module"
go mod init programs 2>/dev/null
theirs=$(go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@$version")
go mod edit -require "k8s.io/kubernetes@$version" "$@"
while read -r name published; do
  go mod edit -replace "$name=$name@${published:-v0.${version#v1.}}"
done < <(awk '$3 ~ /^\.\/staging/ { print $1 } $1 == "k8s.io/kube-openapi" { print $1, $2 }' "$theirs")

IFS=. read -r major minor _ <<<"${version#v}"
stamps=''
for holder in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
  stamps+=" -X $holder.gitVersion=$version -X $holder.gitMajor=$major -X $holder.gitMinor=$minor"
done
# Without inlining and debug information, the build takes about half as long.
CGO_ENABLED=0 go build -mod=mod -gcflags='all=-l -dwarf=false' -ldflags="-s -w$stamps" -o "$output" "$package"
