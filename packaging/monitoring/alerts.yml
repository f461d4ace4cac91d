# Prometheus alert rules for Cistern. They expect a scrape job named "cistern".
groups:
  - name: cistern
    rules:
      - alert: CisternDown
        expr: up{job="cistern"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: CisternPoolUnavailable
        expr: cistern_pool_available == 0 and sum without (tls) (cistern_client_connections) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.database }}/{{ $labels.user }} has clients but is paused, disabled or without a server."

      - alert: CisternWaitsFailing
        expr: increase(cistern_wait_failures_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Clients of {{ $labels.database }}/{{ $labels.user }} were disconnected while waiting for a server."

      - alert: CisternClientsStuck
        expr: cistern_longest_wait_seconds > 10
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Clients of {{ $labels.database }}/{{ $labels.user }} have waited over 10 s for a server."

      - alert: CisternSlowWaits
        expr: histogram_quantile(0.99, rate(cistern_wait_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of waits for a server of {{ $labels.database }}/{{ $labels.user }} take more than 250 ms."

      - alert: CisternPoolMostlyPinned
        expr: cistern_pinned_servers / cistern_max_server_connections > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Pinned clients hold over half of {{ $labels.database }}/{{ $labels.user }}. SHOW PINS says why."

      - alert: CisternPoolNearlyFull
        expr: cistern_borrowed_servers / cistern_max_server_connections > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 90% of the servers that {{ $labels.database }}/{{ $labels.user }} may have are in use."

      - alert: CisternServerLoginsFailing
        expr: increase(cistern_server_login_failures_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.database }}/{{ $labels.user }} keeps failing to open servers. The log says why."

      - alert: CisternHostDown
        expr: max without (database) (cistern_host_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}:{{ $labels.port }} fails its checks. SHOW HOSTS says why."

      - alert: CisternHostNearBudget
        expr: cistern_host_server_connections / cistern_host_max_server_connections > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 90% of the budget for {{ $labels.host }}:{{ $labels.port }} is open."

      - alert: CisternNearClientLimit
        expr: cistern_clients / cistern_max_clients > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at over 90% of max_client_conn."

      - alert: CisternAuthenticationFailures
        expr: rate(cistern_client_login_failures_total{step="authentication"}[5m]) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "More than one login a second fails to authenticate at {{ $labels.instance }}."

      - alert: CisternNearDescriptorLimit
        expr: process_open_fds{job="cistern"} / process_max_fds > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses over 90% of its file descriptors."

      - alert: CisternCertificateExpiring
        expr: cistern_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.side }} certificate of {{ $labels.instance }} ends within a week."

      - alert: CisternReloadFailing
        expr: cistern_reload_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not reload its {{ $labels.what }}. The log says why."
