# For `promtool test rules`: alerts fire on trouble that lasts, and not on a restart or on repeats.
rule_files: [../../docs/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'rtd_health{check="stream", instance="a"}', values: 0 0 1x7 0x10}
    alert_rule_test:
      - {eval_time: 8m, alertname: RtdUnhealthy, exp_alerts: []}
      - eval_time: 16m
        alertname: RtdUnhealthy
        exp_alerts:
          - exp_labels: {check: stream, instance: a, severity: critical}
            exp_annotations: {summary: The check stream fails; /health on a names the cause}
  - interval: 1m
    input_series:
      - {series: 'rtd_stream_reports_total{feed="bad", outcome="measured"}', values: 0+80x40}
      - {series: 'rtd_stream_reports_total{feed="bad", outcome="too-fast"}', values: 0+20x40}
      - {series: 'rtd_stream_reports_total{feed="bad", outcome="repeat"}', values: 0+900x40}
      - {series: 'rtd_stream_reports_total{feed="good", outcome="measured"}', values: 0+99x40}
      - {series: 'rtd_stream_reports_total{feed="good", outcome="older"}', values: 0+1x40}
    alert_rule_test:
      - eval_time: 35m
        alertname: RtdReportsRejected
        exp_alerts:
          - exp_labels: {feed: bad, severity: warning}
            exp_annotations: {summary: Over a tenth of the new reports are rejected; rtd tail shows them}
