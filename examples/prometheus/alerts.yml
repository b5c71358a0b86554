# Alerts for a scrape job named slashgate. To test them: promtool test rules alerts.test.yml
groups:
  - name: slashgate
    rules:
      - alert: SlashgateDown
        expr: absent(up{job="slashgate"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No replica can be scraped.

      - alert: SlashgateReplicaDown
        expr: up{job="slashgate"} == 0 and on (job) up == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: SlashgateRestarting
        expr: max without (worker) (changes(process_start_time_seconds{job="slashgate"}[30m])) >= 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} or one of its workers keeps restarting."

      - alert: SlashgateSessionStoreDown
        expr: slashgate_session_store_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the session store, so browsers get a 503."

      - alert: SlashgateClusterNotFollowed
        expr: slashgate_cluster_connected == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not follow the API server, and routes by its last known state."

      - alert: SlashgateReloadFailed
        expr: slashgate_last_reload_successful == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot load its manifests, and uses the last good ones."

      # It waits, so that a renewal which is under way can reach the pods.
      - alert: SlashgateCertificateExpiring
        expr: >-
          min by (job, file) (slashgate_certificate_warning_timestamp_seconds) <= time()
          and min by (job, file) (slashgate_certificate_expiration_timestamp_seconds) >= time()
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The certificate in {{ $labels.file }} is overdue for renewal."

      - alert: SlashgateCertificateExpired
        expr: min by (job, file) (slashgate_certificate_expiration_timestamp_seconds) < time()
        labels: { severity: critical }
        annotations:
          summary: "The certificate in {{ $labels.file }} has expired."

      # The last line keeps a few failures of an idle service from counting.
      - alert: SlashgateServiceFailing
        expr: >-
          sum by (job, namespace, service) (rate(slashgate_requests_total{code=~"5.."}[5m]))
          / sum by (job, namespace, service) (rate(slashgate_requests_total[5m])) > 0.05
          and sum by (job, namespace, service) (increase(slashgate_requests_total{code=~"5.."}[5m])) >= 10
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to {{ $labels.namespace }}/{{ $labels.service }} get a 5xx."

      - alert: SlashgateDescriptorsLow
        expr: max without (worker) (process_open_fds{job="slashgate"} / process_max_fds) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A process of {{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors."

      - alert: SlashgateOverloaded
        expr: max without (worker) (nodejs_eventloop_lag_p99_seconds{job="slashgate"}) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Requests wait for {{ $labels.instance }}. Give it more CPU, or add replicas."
