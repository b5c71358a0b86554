# For the Prometheus of docker-compose.yml. The gateway's --accept-hosts must match the target's name.
global:
  scrape_interval: 5s

scrape_configs:
  - job_name: slashgate
    static_configs:
      - targets: ["gateway:8081"]
