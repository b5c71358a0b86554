# For the Prometheus of docker-compose.yml.
global:
  scrape_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: slashgate
    scheme: https
    authorization: { credentials_file: /run/secrets/admin-token }
    tls_config: { ca_file: /run/secrets/tls.crt }
    static_configs:
      - targets: ["gateway:8081"]
