#!/usr/bin/env bash
# Runs a command beside a whole one-node Kubernetes cluster: control plane, kubelet, containerd and real pods.
#
#   test/system/lab/in-lab.sh COMMAND [ARG...]
#
# The command stands where a laptop would: it reaches the API server, and has no route to the pods.
# The cluster runs as an unprivileged user in namespaces of its own, with no route out, so it can change
# nothing on the machine. All of it ends with the command. The command gets on its PATH:
#   kubectl                 with an administrator's KUBECONFIG; "viewer-token" is a user with no rights yet
#   in-cluster COMMAND      runs COMMAND on the node's network, which reaches the pods (192.0.2.128/25)
#   load-image NAME FOLDER [CONFIG]
#                           makes an image of FOLDER's files on top of lab/node; CONFIG is its OCI settings, as JSON
# The one image is lab/node: busybox and this machine's node. Use imagePullPolicy: Never. Resource limits,
# cluster DNS and ClusterIPs (but for the API server's) do not work. LAB_DIR holds the logs.
#
# Needs root, iproute2, openssl, and what .ci/run installs: Kubernetes and etcd on PATH, and unpacked Debian packages.
set -euo pipefail
debian=${SLASHGATE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/slashgate-tools}/debian
programs=(etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl)
self=$(realpath "$0")
owner=100000

await() { # WHAT COMMAND...
  local deadline=$((SECONDS + 60))
  while ((SECONDS < deadline)); do "${@:2}" >/dev/null 2>&1 && return; sleep 0.25; done
  tail -n 8 "$LAB_DIR"/{lab,api,containerd,kubelet}.log >&2
  echo "in-lab: no $1 within a minute" >&2
  exit 1
}

check_needs() {
  local name missing=()
  ((EUID == 0)) || missing+=(root)
  for name in "${programs[@]}" ip openssl; do command -v "$name" >/dev/null || missing+=("$name"); done
  [[ -x $debian/usr/bin/containerd ]] || missing+=("$debian")
  ((${#missing[@]})) || return 0
  echo "in-lab: this needs ${missing[*]}; see .ci/run" >&2
  exit 1
}

load_image() { # NAME[:TAG] [FOLDER [CONFIG]]
  local work layers=() ids=() layer name=$1 config='{"Env":["PATH=/bin"],"Cmd":["sleep","9999999"]}'
  [[ $name == *:* ]] || name+=:latest
  [[ $name == */* ]] || name=library/$name
  work=$(mktemp -d -p "$LAB_DIR")
  ln "$LAB_DIR/base.tar" "$work/base.tar"
  [[ -z ${2:-} ]] || tar -C "$2" --owner=0 --group=0 -cf "$work/top.tar" .
  for layer in "$work"/*.tar; do
    layers+=("\"${layer##*/}\"") ids+=("\"sha256:$(sha256sum <"$layer" | cut -d' ' -f1)\"")
  done
  local IFS=,
  echo "{\"architecture\":\"$(dpkg --print-architecture)\",\"os\":\"linux\",\"rootfs\":{\"type\":\"layers\",\"diff_ids\":[${ids[*]}]},
    \"config\":${3:-$config}}" >"$work/config.json"
  echo "[{\"Config\":\"config.json\",\"RepoTags\":[\"docker.io/$name\"],\"Layers\":[${layers[*]}]}]" >"$work/manifest.json"
  tar -C "$work" -c . | nsenter -t "$(cat "$LAB_DIR/node.pid")" -U -m ctr -n k8s.io images import - >/dev/null
  rm -r "$work"
}

base_layer() {
  local root=$LAB_DIR/base name node
  node=$(node -p process.execPath)
  mkdir -p "$root"/{bin,etc} && mkdir -m 1777 "$root/tmp"
  cp "$debian/bin/busybox" "$node" "$root/bin"
  for name in $("$root/bin/busybox" --list); do [[ -e $root/bin/$name ]] || ln -s busybox "$root/bin/$name"; done
  ldd "$node" | grep -o '/[^ ]*' | xargs cp -L --parents -t "$root"
  tar -C "$root" -cf "$LAB_DIR/base.tar" . && rm -r "$root"
}

cluster() {
  cd "$LAB_DIR"
  for folder in /run /var/lib /var/log /opt; do mount -t tmpfs none "$folder"; done
  hostname node
  ip link set lo up && ip link set eth0 up && ip addr add 192.0.2.2/30 dev eth0
  ip addr add 198.18.0.1/32 dev lo # The API server's ClusterIP, for pods that use their service account.
  etcd --data-dir /run/etcd >etcd.log 2>&1 &
  kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=certs --advertise-address=192.0.2.2 --secure-port=443 \
    --service-cluster-ip-range=198.18.0.0/16 --token-auth-file=tokens.csv --authorization-mode=RBAC \
    --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=sa.key \
    --service-account-signing-key-file=sa.key --kubelet-preferred-address-types=InternalIP >api.log 2>&1 &
  containerd --config containerd.toml >containerd.log 2>&1 &
  await 'API server' kubectl get --raw /readyz
  kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port=0 \
    --root-ca-file=certs/apiserver.crt --service-account-private-key-file=sa.key >controllers.log 2>&1 &
  kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port=0 >scheduler.log 2>&1 &
  kubelet --kubeconfig kubeconfig --config kubelet.yaml --node-ip 192.0.2.2 >kubelet.log 2>&1 &
  wait
}

configure() {
  openssl genrsa -out sa.key 2048 2>/dev/null
  printf '%s\n' 'admin-token,admin,1,system:masters' 'viewer-token,viewer,2' >tokens.csv
  cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: lab
clusters: [{name: lab, cluster: {server: "https://192.0.2.2", certificate-authority: "$PWD/certs/apiserver.crt"}}]
users: [{name: admin, user: {token: admin-token}}]
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
END
  cat >containerd.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/lab/node:latest"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = { bin_dir = "$PWD/debian/usr/lib/cni", conf_dir = "$PWD/cni" }
END
  mkdir cni && cat >cni/pods.conflist <<END
{ "cniVersion": "1.0.0", "name": "pods", "plugins": [{ "type": "bridge", "isGateway": true,
  "ipam": { "type": "host-local", "subnet": "192.0.2.128/25", "routes": [{ "dst": "192.0.2.0/30" }, { "dst": "198.18.0.1/32" }] } }] }
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: { KubeletInUserNamespace: true }
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
evictionHard: { memory.available: 1Mi }
imageGCHighThresholdPercent: 100
resolvConf: ""
END
  mkdir bin && cp "$self" bin/in-lab
  printf '#!/bin/sh\nexec nsenter -t "$(cat "$LAB_DIR/node.pid")" -n "$@"\n' >bin/in-cluster
  printf '#!/bin/sh\nexec in-lab --load-image "$@"\n' >bin/load-image
  chmod +x bin/*
}

# The cluster's user may not enter root's home, where the programs usually are. Only the lab sees these mounts.
share_programs() {
  local name path
  mkdir "$LAB_DIR/debian" && mount --bind -o ro "$debian" "$LAB_DIR/debian"
  for name in "${programs[@]}"; do
    path=$(type -P "$name")
    touch "$LAB_DIR/bin/$name" && mount --bind -o ro "$path" "$LAB_DIR/bin/$name"
  done
}

laptop() {
  (cd "$LAB_DIR" && configure && base_layer)
  chown -R "$owner:$owner" "$LAB_DIR"
  share_programs
  unshare --user --net --mount --uts --ipc sleep infinity &
  local node=$!
  echo "$node" >"$LAB_DIR/node.pid"
  await namespace test "/proc/$node/exe" -ef "$(command -v sleep)"
  for map in uid_map gid_map; do echo "0 $owner 65536" >"/proc/$node/$map"; done
  ip link set lo up
  ip link add eth0 type veth peer name eth0 netns "$node"
  ip addr add 192.0.2.1/30 dev eth0 && ip link set eth0 up
  HOME=$LAB_DIR nsenter -t "$node" -U -n -m -u -i in-lab --cluster >"$LAB_DIR/lab.log" 2>&1 &
  await containerd grep -q 'successfully booted' "$LAB_DIR/containerd.log"
  load_image lab/node
  await 'ready node' kubectl wait --for=condition=Ready node/node --timeout=0
  await 'service account' kubectl get serviceaccount default
  "$@"
}

case ${1:-} in
  '') sed -n '2,16s/^# \?//p' "$0" && exit 2 ;;
  --cluster) cluster ;;
  --laptop) laptop "${@:2}" ;;
  --load-image) load_image "${@:2}" ;;
  *)
    PATH=$PATH:/usr/sbin:/sbin
    check_needs
    LAB_DIR=$(mktemp -d)
    trap 'rm -rf "$LAB_DIR"' EXIT
    export LAB_DIR KUBECONFIG=$LAB_DIR/kubeconfig
    export PATH=$LAB_DIR/bin:$PATH:$LAB_DIR/debian/usr/bin:$LAB_DIR/debian/usr/sbin
    unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy
    unshare --net --pid --fork --mount-proc --kill-child "$self" --laptop "$@"
    ;;
esac
