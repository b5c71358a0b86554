# It does not limit where the gateway connects to, which is any pod and the API server. A kubelet's probes always pass.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: slashgate
spec:
  podSelector:
    matchLabels: { app: slashgate }
  policyTypes: [Ingress]
  ingress:
    # Traffic, from anywhere.
    - ports:
        - port: 8443
    # The admin listener, from the namespace that your Prometheus runs in.
    - ports:
        - port: 8081
      from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
