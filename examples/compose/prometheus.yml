# For the Prometheus of docker-compose.yml.
global:
  scrape_interval: 5s

scrape_configs:
  - job_name: slashgate
    static_configs:
      - targets: ["gateway:8081"]
