# The gateway in front of two services, with Prometheus. See docs/compose.md.
#   docker compose up --build
#   curl http://127.0.0.1:8080/namespaces/default/services/web/proxy/hello
name: slashgate

x-hardened: &hardened
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-timing: &timing
  interval: 5s
  timeout: 3s
  retries: 3
  start_period: 10s

x-backend: &backend
  <<: *hardened
  build: .
  entrypoint: [node, examples/backend.js, "3000", 0.0.0.0]
  healthcheck:
    <<: *timing
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/healthz"]

services:
  gateway:
    <<: *hardened
    build: .
    command:
      - serve
      - --listen=0.0.0.0:8080
      - --admin-listen=0.0.0.0:8081
      - --admin-read-only
      - --service=web=http://web:3000
      - --set=web:health-path=/healthz
      - --service=chat=http://chat:3000
      - --set=chat:health-path=/healthz
      - --shutdown-timeout=8s
    # Longer than --shutdown-timeout, so that the drain is not cut short.
    stop_grace_period: 10s
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:8081:8081
    healthcheck:
      <<: *timing
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/readyz"]
    depends_on:
      web: { condition: service_healthy }
      chat: { condition: service_healthy }

  # HTTP. Its name resolves to every replica, and the gateway follows it.
  web:
    <<: *backend
    deploy:
      replicas: 3

  # A WebSocket echo.
  chat: *backend

  prometheus:
    <<: *hardened
    image: prom/prometheus:v2.53.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    volumes:
      - ./examples/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - metrics:/prometheus
    ports:
      - 127.0.0.1:9090:9090
    healthcheck:
      <<: *timing
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
    depends_on:
      gateway: { condition: service_healthy }

volumes:
  metrics:
