rule_files: [../../connectors/prometheus/rules.yml]
evaluation_interval: 1m
tests:
  - name: a warning is one alert while it subsides, returns and is critical, and outlasts the critical one
    interval: 1m
    input_series:
      - {series: 'perfward_anomaly_firing{service="a"}', values: '0 1 0 1 1 1 0 0'}
      - {series: 'perfward_alert_severity{service="a"}', values: '0 1 1 1 3 1 1 0'}
    promql_expr_test:
      - eval_time: 7m
        expr: &minutes sum by (service, severity) (count_over_time(ALERTS{alertname="PerfwardAnomaly"}[1h]))
        exp_samples: [{labels: '{service="a", severity="warning"}', value: 6}, {labels: '{service="a", severity="critical"}', value: 1}]

  - name: each severity holds through a gap and a change of worker, and one that had ended does not come back
    interval: 1m
    input_series:
      - {series: 'perfward_anomaly_firing{service="warning", instance="1"}', values: '1 1 stale'}
      - {series: 'perfward_alert_severity{service="warning", instance="1"}', values: '1 1 stale'}
      - {series: 'perfward_anomaly_firing{service="warning", instance="2"}', values: '_x6 1 1 0'}
      - {series: 'perfward_alert_severity{service="warning", instance="2"}', values: '_x6 1 1 0'}
      - {series: 'perfward_anomaly_firing{service="subsided", instance="1"}', values: '1 0 stale'}
      - {series: 'perfward_alert_severity{service="subsided", instance="1"}', values: '1 1 stale'}
      - {series: 'perfward_anomaly_firing{service="critical", instance="1"}', values: '1 1 stale'}
      - {series: 'perfward_alert_severity{service="critical", instance="1"}', values: '2 2 stale'}
      - {series: 'perfward_anomaly_firing{service="both", instance="1"}', values: '1 1 stale'}
      - {series: 'perfward_alert_severity{service="both", instance="1"}', values: '1 3 stale'}
      - {series: 'perfward_anomaly_firing{service="over", instance="1"}', values: '1 0 stale'}
      - {series: 'perfward_alert_severity{service="over", instance="1"}', values: '3 0 stale'}
    promql_expr_test:
      - eval_time: 9m
        expr: *minutes
        exp_samples:
          - {labels: '{service="warning", severity="warning"}', value: 8}
          - {labels: '{service="subsided", severity="warning"}', value: 10}
          - {labels: '{service="critical", severity="critical"}', value: 10}
          - {labels: '{service="both", severity="warning"}', value: 10}
          - {labels: '{service="both", severity="critical"}', value: 9}
          - {labels: '{service="over", severity="warning"}', value: 1}
          - {labels: '{service="over", severity="critical"}', value: 1}
      - {eval_time: 20m, expr: 'ALERTS{alertname="PerfwardAnomaly", service!="warning"}', exp_samples: []}

  - name: the severity from routing replaces critical alone
    interval: 1m
    input_series:
      - {series: 'perfward_anomaly_firing{service="a", severity="page"}', values: '1 1'}
      - {series: 'perfward_alert_severity{service="a", severity="page"}', values: '1 3'}
      - {series: 'perfward_anomaly_firing{service="b", severity="warning"}', values: '1 1'}
      - {series: 'perfward_alert_severity{service="b", severity="warning"}', values: '1 3'}
    promql_expr_test:
      - eval_time: 1m
        expr: *minutes
        exp_samples:
          - {labels: '{service="a", severity="warning"}', value: 2}
          - {labels: '{service="a", severity="page"}', value: 1}
          - {labels: '{service="b", severity="warning"}', value: 2}

  - name: an event's warning holds through a gap, and stops standing in for a member that becomes critical
    interval: 1m
    input_series:
      - {series: 'perfward_event_warning{service="a", instance="1", event="e", notified_by="event"}', values: '1 1 stale'}
      - {series: 'perfward_anomaly_firing{service="a", instance="1"}', values: '1 1 stale'}
      - {series: 'perfward_alert_severity{service="a", instance="1"}', values: '1 3 stale'}
      - {series: 'perfward_event_warning{service="b", instance="1", event="e", notified_by="event"}', values: '1 1 stale'}
      - {series: 'perfward_anomaly_firing{service="b", instance="1"}', values: '1 0 stale'}
      - {series: 'perfward_alert_severity{service="b", instance="1"}', values: '1 1 stale'}
      - {series: 'perfward_event_page{service="c", instance="1", event="e", notified_by="event"}', values: '1 stale'}
      - {series: 'perfward_anomaly_firing{service="c", instance="1"}', values: '1 0 stale'}
      - {series: 'perfward_alert_severity{service="c", instance="1"}', values: '2 0 stale'}
    promql_expr_test:
      - eval_time: 5m
        expr: sum by (alertname, service, service_severity) (count_over_time(ALERTS{alertname=~"PerfwardEvent.*"}[1h]))
        exp_samples:
          - {labels: '{alertname="PerfwardEvent", service_severity="warning"}', value: 6}
          - {labels: '{alertname="PerfwardEvent", service_severity="critical"}', value: 1}
          - {labels: '{alertname="PerfwardEventMember", service="a", service_severity="warning"}', value: 1}
          - {labels: '{alertname="PerfwardEventMember", service="b", service_severity="warning"}', value: 6}
          - {labels: '{alertname="PerfwardEventMember", service="c", service_severity="critical"}', value: 1}
