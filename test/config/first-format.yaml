# A file as users of the first release with --config wrote it. Every later release must open it: only add to it.
x-staging: &staging { context: staging, namespace: db }
cluster: true
kubeconfig: kube/config
context: 1.10
namespace: shop
via: port-forward
listen: 9000
adminListen: false
accessLog: true
connectTimeout: 1m30s
idleTimeout: 0
maxHeaderSize: 128Ki
workers: 2
filename: [manifests, ~/more.yaml]
trustedProxies: 10.0.0.0/8
sessionStore: sessions
service: old=3001
services:
  web: 3000
  shop/api:rpc: ["grpc://127.0.0.1:50051", "grpc://127.0.0.1:50052"]
endpoint: { "orders:http": "127.0.0.1:4000" }
set:
  web: { health-path: /healthz, max-requests: 5, keep-prefix: true, request-headers: ["X-Team: shop"] }
port: 8011
address: localhost
apiPrefix: /k8s
podRunningTimeout: 30s
container: app
env: { DEBUG: true, VERSION: 1.10 }
ownPorts: [8080, 9090]
clusterDomain: k8s.internal
disableHostsFile: true
disableProxyVariables: false
forwards:
  - { target: svc/postgres, ports: [5432, 8080:80, ":http"] }
  - <<: *staging
    target: svc/redis
