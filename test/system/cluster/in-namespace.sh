#!/usr/bin/env bash
# Runs a command in a network namespace of its own, with no route out. Kubernetes refuses loopback endpoints,
# so the namespace also owns 192.0.2.10-13, 240.0.0.11 and 2001:db8::11, for the API server and the backends.
set -euo pipefail
if [[ -z ${SLASHGATE_IN_NAMESPACE:-} ]]; then
  as_root=()
  [[ $EUID -eq 0 ]] || as_root=(--map-root-user)
  SLASHGATE_IN_NAMESPACE=1 exec unshare --net "${as_root[@]}" bash "$0" "$@"
fi
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
for n in 10 11 12 13; do ip addr add "192.0.2.$n/32" dev lo; done
ip addr add 240.0.0.11/32 dev lo
ip addr add 2001:db8::11/128 dev lo
unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy
exec "$@"
