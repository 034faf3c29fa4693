#!/usr/bin/env bash
# Runs a command where real kubelets can do no harm: in private network, mount and PID namespaces with no
# route out. All that the command starts ends with it.
#
#   scripts/isolate.sh COMMAND [ARG...]
set -euo pipefail

readonly HOST_IP=10.200.0.1 SERVICE_RANGE=10.96.0.0/16

enter() {
  local missing=() program
  PATH=$PATH:/usr/sbin:/sbin
  for program in unshare ip nft containerd ctr runc busybox; do
    command -v "$program" >/dev/null || missing+=("$program")
  done
  [[ -x /usr/lib/cni/ptp || -x /opt/cni/bin/ptp ]] || missing+=("the CNI plugins")
  if ((${#missing[@]})); then
    echo "Real nodes need Linux and: ${missing[*]}. On Debian or Ubuntu:" >&2
    echo "  apt-get install containerd runc containernetworking-plugins iproute2 nftables busybox-static" >&2
    exit 1
  fi
  if ((EUID != 0)); then
    echo "Real kubelets need root, so this runs under sudo: $*" >&2
    exec sudo --preserve-env=SLUICE_BIN_DIR,SLUICE_KEEP_LOGS env "PATH=$PATH" "$0" "$@"
  fi

  TMPDIR=$(mktemp -d "${TMPDIR:-/tmp}/sluice-nodes-XXXXXX")
  export TMPDIR
  trap clean_up EXIT
  trap 'kill -s KILL $! 2>/dev/null; wait 2>/dev/null; exit 130' INT TERM HUP
  setpriv --pdeathsig KILL unshare --net --mount --pid --fork --kill-child --mount-proc "$0" "$@" &
  wait $!
}

# Runs outside the namespaces, where the pods' mounts are not in the way.
clean_up() {
  local container
  for container in "$TMPDIR"/*/*/containerd/io.containerd.grpc.v1.cri/{containers,sandboxes}/*; do
    rmdir /sys/fs/cgroup/{,*/}k8s.io/"${container##*/}" 2>/dev/null || true
  done
  [[ -n ${SLUICE_KEEP_LOGS:-} ]] || rm -rf "$TMPDIR"
}

hide_machine() {
  local folder setting copy
  mount --make-rshared /
  for folder in /run /var/log /var/lib; do
    mount -t tmpfs private "$folder"
  done
  # A kubelet overwrites these machine-wide settings unless they have the values that it wants.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    copy=$(mktemp -p /run)
    echo "${setting#*=}" >"$copy"
    mount --bind "$copy" "/proc/sys/${setting%=*}"
  done
}

make_network() {
  ip link set lo up
  # Both ends stay in here: the link only gives the nodes an address, and ClusterIPs a route.
  ip link add node0 up type veth peer name node1
  ip link set node1 up
  ip address add $HOST_IP/24 dev node0
  ip route add $SERVICE_RANGE dev node0
}

# Only the copy that `unshare` started is process 1 and has a folder from `enter`.
if (($$ == 1)) && [[ ${TMPDIR:-} == */sluice-nodes-* ]]; then
  hide_machine
  make_network
  # Not `exec`: as process 1, this shell collects the pods' orphans.
  SLUICE_ISOLATED_IP=$HOST_IP "$@" || exit
else
  enter "$@"
fi
