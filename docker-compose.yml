# The gateway in front of two services, with Prometheus. See docs/compose.md.
#   sh examples/compose/make-secrets.sh
#   docker compose up --build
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
  networks: [apps]
  healthcheck:
    <<: *timing
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/healthz"]

services:
  gateway:
    <<: *hardened
    build: .
    command:
      - serve
      # Published ports and other containers cannot reach a container's loopback.
      - --listen=0.0.0.0:8443
      - --tls-cert-file=/run/secrets/tls.crt
      - --tls-private-key-file=/run/secrets/tls.key
      - --token-auth-file=/run/secrets/tokens.csv
      # The container's file system is read-only.
      - --session-store=memory
      - --admin-listen=0.0.0.0:8081
      - --admin-tls-cert-file=/run/secrets/tls.crt
      - --admin-tls-private-key-file=/run/secrets/tls.key
      - --admin-token-file=/run/secrets/admin-token
      # Prometheus holds the admin token, and must not be able to drain a pod.
      - --admin-read-only
      - --service=web=http://web:3000
      - --set=web:health-path=/healthz
      - --service=chat=http://chat:3000
      - --set=chat:health-path=/healthz
      - --shutdown-timeout=8s
    # Longer than --shutdown-timeout, so that the drain is not cut short.
    stop_grace_period: 10s
    secrets: [tls.crt, tls.key, tokens.csv, admin-token]
    networks: [apps, monitoring]
    ports:
      - 127.0.0.1:8443:8443
      - 127.0.0.1:8081:8081
    healthcheck:
      <<: *timing
      # It sends no token, so it need not verify a certificate that may be for other names.
      test:
        - CMD
        - node
        - -e
        - >-
          https.get('https://127.0.0.1:8443/readyz', { rejectUnauthorized: false },
          (reply) => process.exit(reply.statusCode === 200 ? 0 : 1))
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
      - ./examples/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics:/prometheus
    secrets: [tls.crt, admin-token]
    networks: [monitoring]
    ports:
      - 127.0.0.1:9090:9090
    healthcheck:
      <<: *timing
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
    depends_on:
      gateway: { condition: service_healthy }

volumes:
  metrics:

# Prometheus has no sign-in, so the apps have no way to it.
networks:
  apps:
  monitoring:

secrets:
  tls.crt: { file: .secrets/tls.crt }
  tls.key: { file: .secrets/tls.key }
  tokens.csv: { file: .secrets/tokens.csv }
  admin-token: { file: .secrets/admin-token }
