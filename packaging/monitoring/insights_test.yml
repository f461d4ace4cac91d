# promtool test rules insights_test.yml
rule_files: [insights.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'cistern_insights_findings{server="a",kind="blocking",severity="problem"}', values: "1x15"}
      - {series: 'cistern_insights_findings{server="a",kind="churn",severity="notice"}', values: "1x15"}
      - {series: 'cistern_insights_load{server="a"}', values: "9x15"}
      - {series: 'cistern_insights_cpus{server="a"}', values: "4x15"}
      - {series: 'cistern_insights_load{server="b"}', values: "9x15"}
      - {series: 'cistern_insights_cpus{server="b"}', values: "16x15"}
    alert_rule_test:
      - eval_time: 12m
        alertname: PostgresProblemFound
        exp_alerts:
          - exp_labels: {server: a, kind: blocking, severity: warning}
            exp_annotations:
              summary: The dashboard has a finding of the kind blocking for a.
      - eval_time: 12m
        alertname: PostgresOverloaded
        exp_alerts:
          - exp_labels: {server: a, severity: warning}
            exp_annotations:
              summary: a has over twice as many active sessions as CPUs.
