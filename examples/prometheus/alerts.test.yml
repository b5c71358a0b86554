# promtool test rules alerts.test.yml
# A sample is a minute. Each case has a time or a series for which its alert must stay quiet.
rule_files: [alerts.yml]

tests:
  - name: one replica goes, and then the other
    interval: 1m
    input_series:
      - { series: 'up{job="slashgate",instance="a"}', values: 0x20 }
      - { series: 'up{job="slashgate",instance="b"}', values: 1x9 0x10 }
      - { series: 'up{job="other",instance="c"}', values: 1x20 }
      - { series: 'up{job="other",instance="d"}', values: 0x20 }
    alert_rule_test:
      - { alertname: SlashgateReplicaDown, eval_time: 4m }
      - alertname: SlashgateReplicaDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: slashgate, instance: a }
            exp_annotations: { summary: a cannot be scraped. }
      - { alertname: SlashgateDown, eval_time: 11m }
      - alertname: SlashgateDown
        eval_time: 13m
        exp_alerts: &down
          - exp_labels: { severity: critical }
            exp_annotations: { summary: No replica can be scraped. }
      - { alertname: SlashgateReplicaDown, eval_time: 20m }

  - name: there is no pod to scrape
    interval: 1m
    alert_rule_test:
      - { alertname: SlashgateDown, eval_time: 3m, exp_alerts: *down }

  - name: a worker keeps dying, and another replica restarts once
    interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="slashgate",instance="a"}', values: 0x5 }
      - { series: 'process_start_time_seconds{job="slashgate",instance="a",worker="1"}', values: 0+60x5 }
      - { series: 'process_start_time_seconds{job="slashgate",instance="b"}', values: 0 60x4 }
      - { series: 'process_start_time_seconds{job="other",instance="c"}', values: 0+60x5 }
    alert_rule_test:
      - alertname: SlashgateRestarting
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: slashgate, instance: a }
            exp_annotations: { summary: a or one of its workers keeps restarting. }

  - name: the store, the cluster and the manifests fail for a minute, and later for good
    interval: 1m
    input_series:
      - { series: 'slashgate_session_store_up{instance="a"}', values: 1 0 1 0x15 }
      - { series: 'slashgate_cluster_connected{instance="a"}', values: 1 0 1 0x15 }
      - { series: 'slashgate_last_reload_successful{instance="a"}', values: 1 0 1 0x15 }
    alert_rule_test:
      - { alertname: SlashgateSessionStoreDown, eval_time: 1m }
      - { alertname: SlashgateClusterNotFollowed, eval_time: 1m }
      - { alertname: SlashgateReloadFailed, eval_time: 1m }
      - alertname: SlashgateSessionStoreDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "a cannot reach the session store, so browsers get a 503." }
      - alertname: SlashgateClusterNotFollowed
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a does not follow the API server, and routes by its last known state." }
      - alertname: SlashgateReloadFailed
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a cannot load its manifests, and uses the last good ones." }

  - name: one replica keeps a certificate that is due at 5m and expires at 30m
    interval: 1m
    input_series:
      - { series: 'slashgate_certificate_warning_timestamp_seconds{instance="a",file="tls.crt"}', values: 300x40 }
      - { series: 'slashgate_certificate_expiration_timestamp_seconds{instance="a",file="tls.crt"}', values: 1800x40 }
      - { series: 'slashgate_certificate_warning_timestamp_seconds{instance="b",file="tls.crt"}', values: 8000x40 }
      - { series: 'slashgate_certificate_expiration_timestamp_seconds{instance="b",file="tls.crt"}', values: 9000x40 }
    alert_rule_test:
      - { alertname: SlashgateCertificateExpiring, eval_time: 14m }
      - alertname: SlashgateCertificateExpiring
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, file: tls.crt }
            exp_annotations: { summary: The certificate in tls.crt is overdue for renewal. }
      - { alertname: SlashgateCertificateExpired, eval_time: 29m }
      - { alertname: SlashgateCertificateExpiring, eval_time: 31m }
      - alertname: SlashgateCertificateExpired
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: critical, file: tls.crt }
            exp_annotations: { summary: The certificate in tls.crt has expired. }

  - name: one service fails, beside a busy one with a few errors and an idle one
    interval: 1m
    input_series:
      - { series: 'slashgate_requests_total{instance="a",namespace="shop",service="web",code="200"}', values: 0+90x20 }
      - { series: 'slashgate_requests_total{instance="b",namespace="shop",service="web",code="503"}', values: 0+30x20 }
      - { series: 'slashgate_requests_total{namespace="shop",service="busy",code="404"}', values: 0+900x20 }
      - { series: 'slashgate_requests_total{namespace="shop",service="busy",code="500"}', values: 0+30x20 }
      - { series: 'slashgate_requests_total{namespace="shop",service="idle",code="500"}', values: 0+1x20 }
    alert_rule_test:
      - alertname: SlashgateServiceFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: shop, service: web }
            exp_annotations: { summary: 25% of requests to shop/web get a 5xx. }

  - name: one worker is short of descriptors and of CPU, and the first process is fine
    interval: 1m
    input_series:
      - { series: 'process_open_fds{job="slashgate",instance="a"}', values: 30x15 }
      - { series: 'process_max_fds{job="slashgate",instance="a"}', values: 1000x15 }
      - { series: 'process_open_fds{job="slashgate",instance="a",worker="1"}', values: 900x15 }
      - { series: 'process_max_fds{job="slashgate",instance="a",worker="1"}', values: 1000x15 }
      - { series: 'process_open_fds{job="other",instance="c"}', values: 900x15 }
      - { series: 'process_max_fds{job="other",instance="c"}', values: 1000x15 }
      - { series: 'nodejs_eventloop_lag_p99_seconds{job="slashgate",instance="a"}', values: 0.001x15 }
      - { series: 'nodejs_eventloop_lag_p99_seconds{job="slashgate",instance="a",worker="1"}', values: 0.5x15 }
      - { series: 'nodejs_eventloop_lag_p99_seconds{job="other",instance="c"}', values: 0.5x15 }
    alert_rule_test:
      - alertname: SlashgateDescriptorsLow
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: slashgate, instance: a }
            exp_annotations: { summary: A process of a uses 90% of its file descriptors. }
      - { alertname: SlashgateOverloaded, eval_time: 6m }
      - alertname: SlashgateOverloaded
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, job: slashgate, instance: a }
            exp_annotations: { summary: "Requests wait for a. Give it more CPU, or add replicas." }
