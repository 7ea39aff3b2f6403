# Alerting rules for the series of `streammetrics serve`, scraped by a job named "streammetrics".
# Name this file under rule_files in prometheus.yml. Alertmanager then sends the notifications.
groups:
  - name: streammetrics
    rules:
      - alert: ModelAlertFiring
        # The alert has ruled out chance already, so there is nothing to wait for.
        expr: streammetrics_alert_status{status="firing"} == 1
        keep_firing_for: 30m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.alert }} is firing on {{ $labels.instance }}."
      - alert: ModelAlertUnknown
        expr: streammetrics_alert_status{status="unknown"} == 1
        for: 2h
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.alert }} cannot be judged on {{ $labels.instance }}."
      - alert: ModelFeedStopped
        expr: streammetrics_health_problem{kind=~"labels_stopped|predictions_stopped"} == 1
        for: 10m
        labels:
          severity: page
        annotations:
          summary: "The monitor on {{ $labels.instance }} reports {{ $labels.kind }}."
      - alert: ModelFeedLosesRows
        expr: streammetrics_health_problem{kind=~"future_rows|rows_expired"} == 1
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: "The monitor on {{ $labels.instance }} reports {{ $labels.kind }}."
      - alert: ModelMonitorDown
        # While it is down, none of the rules above can fire.
        expr: up{job="streammetrics"} == 0 or absent(up{job="streammetrics"})
        for: 5m
        labels:
          severity: page
        annotations:
          summary: The monitor cannot be scraped.
