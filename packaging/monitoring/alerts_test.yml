# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a missed scrape is forgiven, and an outage is not
    interval: 1m
    input_series:
      - series: up{job="cistern", instance="a:9127"}
        values: 1 0 1 1 0x4
    alert_rule_test:
      - {alertname: CisternDown, eval_time: 2m, exp_alerts: []}
      - alertname: CisternDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: cistern, instance: "a:9127"}
            exp_annotations:
              summary: "a:9127 does not answer scrapes."

  - name: a pool that is down matters once it has clients
    interval: 1m
    input_series:
      - series: cistern_pool_available{database="app", user="alice"}
        values: 0x8
      - series: cistern_client_connections{database="app", user="alice", tls="false"}
        values: 0x8
      - series: cistern_client_connections{database="app", user="alice", tls="true"}
        values: 0x4 2x4
    alert_rule_test:
      - {alertname: CisternPoolUnavailable, eval_time: 3m, exp_alerts: []}
      - alertname: CisternPoolUnavailable
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, database: app, user: alice}
            exp_annotations:
              summary: "app/alice has clients but is paused, disabled or without a server."

  - name: one new failed wait is enough
    interval: 1m
    input_series:
      - series: cistern_wait_failures_total{database="app", user="alice"}
        values: 3x5 4x3
    alert_rule_test:
      - {alertname: CisternWaitsFailing, eval_time: 4m, exp_alerts: []}
      - alertname: CisternWaitsFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, database: app, user: alice}
            exp_annotations:
              summary: "Clients of app/alice were disconnected while waiting for a server."

  - name: short waits are no stall
    interval: 1m
    input_series:
      - series: cistern_longest_wait_seconds{database="app", user="alice"}
        values: 2x4 30+60x4
    alert_rule_test:
      - {alertname: CisternClientsStuck, eval_time: 3m, exp_alerts: []}
      - alertname: CisternClientsStuck
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, database: app, user: alice}
            exp_annotations:
              summary: "Clients of app/alice have waited over 10 s for a server."

  - name: the slowest waits decide
    interval: 1m
    input_series:
      - series: cistern_wait_duration_seconds_bucket{database="app", user="alice", le="0.131072"}
        values: 0+100x20 2090+90x20
      - series: cistern_wait_duration_seconds_bucket{database="app", user="alice", le="1.048576"}
        values: 0+100x41
      - series: cistern_wait_duration_seconds_bucket{database="app", user="alice", le="+Inf"}
        values: 0+100x41
    alert_rule_test:
      - {alertname: CisternSlowWaits, eval_time: 20m, exp_alerts: []}
      - alertname: CisternSlowWaits
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, database: app, user: alice}
            exp_annotations:
              summary: "Over 1% of waits for a server of app/alice take more than 250 ms."

  - name: half of a pool may be pinned
    interval: 1m
    input_series:
      - series: cistern_pinned_servers{database="app", user="alice"}
        values: 10x15 11x15
      - series: cistern_max_server_connections{database="app", user="alice"}
        values: 20x31
    alert_rule_test:
      - {alertname: CisternPoolMostlyPinned, eval_time: 15m, exp_alerts: []}
      - alertname: CisternPoolMostlyPinned
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, database: app, user: alice}
            exp_annotations:
              summary: "Pinned clients hold over half of app/alice. SHOW PINS says why."

  - name: a pool must stay full
    interval: 1m
    input_series:
      - series: cistern_borrowed_servers{database="app", user="alice"}
        values: 20x10 5x9 20x20
      - series: cistern_max_server_connections{database="app", user="alice"}
        values: 20x41
    alert_rule_test:
      - {alertname: CisternPoolNearlyFull, eval_time: 20m, exp_alerts: []}
      - alertname: CisternPoolNearlyFull
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, database: app, user: alice}
            exp_annotations:
              summary: "Over 90% of the servers that app/alice may have are in use."

  - name: a restart of the server is forgiven
    interval: 1m
    input_series:
      - series: cistern_server_login_failures_total{database="app", user="alice"}
        values: 0 2x9 6+4x10
    alert_rule_test:
      - {alertname: CisternServerLoginsFailing, eval_time: 7m, exp_alerts: []}
      - alertname: CisternServerLoginsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, database: app, user: alice}
            exp_annotations:
              summary: "app/alice keeps failing to open servers. The log says why."

  - name: a host that two databases list alerts once
    interval: 1m
    input_series:
      - series: cistern_host_up{host="db1", port="5432", database="app"}
        values: 1 0x8
      - series: cistern_host_up{host="db1", port="5432", database="reports"}
        values: 1 0x8
    alert_rule_test:
      - {alertname: CisternHostDown, eval_time: 4m, exp_alerts: []}
      - alertname: CisternHostDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, host: db1, port: "5432"}
            exp_annotations:
              summary: "db1:5432 fails its checks. SHOW HOSTS says why."

  - name: a host near its budget
    interval: 1m
    input_series:
      - series: cistern_host_server_connections{host="db1", port="5432"}
        values: 50x20 69x20
      - series: cistern_host_max_server_connections{host="db1", port="5432"}
        values: 70x41
    alert_rule_test:
      - {alertname: CisternHostNearBudget, eval_time: 20m, exp_alerts: []}
      - alertname: CisternHostNearBudget
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, host: db1, port: "5432"}
            exp_annotations:
              summary: "Over 90% of the budget for db1:5432 is open."

  - name: clients near their limit
    interval: 1m
    input_series:
      - series: cistern_clients{instance="a:9127"}
        values: 90x8 95x8
      - series: cistern_max_clients{instance="a:9127"}
        values: 100x17
    alert_rule_test:
      - {alertname: CisternNearClientLimit, eval_time: 8m, exp_alerts: []}
      - alertname: CisternNearClientLimit
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a:9127"}
            exp_annotations:
              summary: "a:9127 is at over 90% of max_client_conn."

  - name: only authentication counts
    interval: 1m
    input_series:
      - series: cistern_client_login_failures_total{instance="a:9127", step="protocol"}
        values: 0+600x25
      - series: cistern_client_login_failures_total{instance="a:9127", step="authentication"}
        values: 0+1x12 600+600x13
    alert_rule_test:
      - {alertname: CisternAuthenticationFailures, eval_time: 12m, exp_alerts: []}
      - alertname: CisternAuthenticationFailures
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a:9127", step: authentication}
            exp_annotations:
              summary: "More than one login a second fails to authenticate at a:9127."

  - name: descriptors near their limit
    interval: 1m
    input_series:
      - series: process_open_fds{job="cistern", instance="a:9127"}
        values: 500x8 1000x8
      - series: process_max_fds{job="cistern", instance="a:9127"}
        values: 1024x17
    alert_rule_test:
      - {alertname: CisternNearDescriptorLimit, eval_time: 8m, exp_alerts: []}
      - alertname: CisternNearDescriptorLimit
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: cistern, instance: "a:9127"}
            exp_annotations:
              summary: "a:9127 uses over 90% of its file descriptors."

  - name: a certificate near its end, and a reload that fails
    interval: 1m
    input_series:
      - series: cistern_certificate_expiry_timestamp_seconds{instance="a:9127", side="client"}
        values: 605100x12
      - series: cistern_reload_failing{instance="a:9127", what="certificates"}
        values: 0 0 1x10
    alert_rule_test:
      - {alertname: CisternCertificateExpiring, eval_time: 4m, exp_alerts: []}
      - {alertname: CisternReloadFailing, eval_time: 4m, exp_alerts: []}
      - alertname: CisternCertificateExpiring
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a:9127", side: client}
            exp_annotations:
              summary: "The client certificate of a:9127 ends within a week."
      - alertname: CisternReloadFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a:9127", what: certificates}
            exp_annotations:
              summary: "a:9127 could not reload its certificates. The log says why."
