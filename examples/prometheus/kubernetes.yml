# For a Prometheus that scrapes examples/kubernetes. It needs to list and watch the pods of that namespace.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: slashgate
    scheme: https
    # The admin token, and the CA of the gateway's certificate.
    authorization: { credentials_file: slashgate/token }
    tls_config:
      ca_file: slashgate/ca.crt
      # Pods are scraped by their IP, so this says which of the certificate's names to expect.
      server_name: slashgate.slashgate.svc
    kubernetes_sd_configs:
      - role: pod
        namespaces: { names: [slashgate] }
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app, __meta_kubernetes_pod_container_port_name]
        regex: slashgate;admin
        action: keep
      # Not as `pod` or `namespace`, which in the gateway's metrics are a backend's.
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: instance
