# Prometheus alert rules for cistern-insights. They expect a scrape job named "cistern-insights".
groups:
  - name: cistern-insights
    rules:
      - alert: InsightsDown
        expr: up{job="cistern-insights"} == 0 or cistern_insights_history_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes, or cannot save its samples."

      - alert: PostgresUnreachable
        expr: cistern_insights_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.server }} cannot be sampled."

      - alert: PostgresProblemFound
        expr: cistern_insights_findings{severity="problem"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The dashboard has a finding of the kind {{ $labels.kind }} for {{ $labels.server }}."

      - alert: PostgresOverloaded
        expr: cistern_insights_load > 2 * cistern_insights_cpus
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} has over twice as many active sessions as CPUs."

      - alert: StandbyLagging
        expr: cistern_insights_replication_lag_seconds > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} is over a minute behind its primary."

      - alert: TieredCacheStopped
        expr: cistern_insights_cache_up == 0 and cistern_insights_cache_size_bytes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The tiered cache of {{ $labels.server }} is not at work."
