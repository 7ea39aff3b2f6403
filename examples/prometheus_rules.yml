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
          summary: "{{ $labels.alert }} is firing on {{ $labels.instance }}{{ with $labels.model }} for {{ . }}{{ end }}."
      - alert: ModelAlertUnknown
        expr: streammetrics_alert_status{status="unknown"} == 1
        for: 2h
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.alert }} cannot be judged on {{ $labels.instance }}{{ with $labels.model }} for {{ . }}{{ end }}."
      - alert: ModelFeedStopped
        expr: streammetrics_health_problem{kind=~"labels_stopped|predictions_stopped"} == 1
        for: 10m
        labels:
          severity: page
        annotations:
          summary: "The monitor on {{ $labels.instance }} reports {{ $labels.kind }}{{ with $labels.model }} for {{ . }}{{ end }}."
      - alert: ModelFeedLosesRows
        expr: streammetrics_health_problem{kind=~"future_rows|rows_expired|labels_unmatched|conflicts|rows_omitted|labels_one_sided"} == 1
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: "The monitor on {{ $labels.instance }} reports {{ $labels.kind }}{{ with $labels.model }} for {{ . }}{{ end }}."
      - alert: ModelMonitorUpkeepFailing
        # Every model of the monitor reports it, and one ticket is enough.
        expr: max without (model) (streammetrics_health_problem{kind="upkeep_failing"}) == 1
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: "The monitor on {{ $labels.instance }} cannot delete its old rows. Its /healthz says why."
      - alert: ModelMonitorDown
        # While it is down, none of the rules above can fire.
        expr: up{job="streammetrics"} == 0 or absent(up{job="streammetrics"})
        for: 5m
        labels:
          severity: page
        annotations:
          summary: The monitor cannot be scraped.
