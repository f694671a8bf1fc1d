rule_files: [../../connectors/prometheus/rules.yml]
evaluation_interval: 1m
tests:
  - name: every alert about a service has its name, namespace and labels, and only pages take its severity
    interval: 10m
    input_series:
      - {series: 'perfward_anomaly_firing{service="perfward", namespace="monitoring", pod="p", instance="1", exported_service="a", exported_namespace="shop", team="x", severity="low"}', values: '1x40'}
      - {series: 'perfward_silent{service="perfward", namespace="monitoring", pod="p", instance="1", exported_service="a", exported_namespace="shop", team="x", severity="low"}', values: '1x40'}
      - {series: 'perfward_last_window_timestamp_seconds{service="perfward", namespace="monitoring", pod="p", instance="1", exported_service="a", exported_namespace="shop", team="x", severity="low"}', values: '0x40'}
      - {series: 'perfward_window_seconds{service="perfward", namespace="monitoring", pod="p", instance="1", exported_service="a", exported_namespace="shop", team="x", severity="low"}', values: '300x40'}
      - {series: 'perfward_trap{service="perfward", namespace="monitoring", pod="p", instance="1", exported_service="a", exported_namespace="shop", team="x", severity="low"}', values: '1x40'}
      - {series: 'perfward_unjudged{service="perfward", namespace="monitoring", pod="p", instance="1", exported_service="a", exported_namespace="shop", team="x", severity="low", reason="warming_up"}', values: '1x40'}
      - {series: 'perfward_action_proposed{service="perfward", namespace="monitoring", pod="q", instance="2", exported_service="a", exported_namespace="shop", team="x", severity="low"}', values: '1x40'}
      - {series: 'perfward_action_hold{service="perfward", namespace="monitoring", pod="q", instance="2", exported_service="a", exported_namespace="shop", team="x", severity="low"}', values: '1x40'}
      - {series: 'perfward_action_blocked{service="perfward", namespace="monitoring", pod="q", instance="2", exported_service="a", exported_namespace="shop", team="x", severity="low", guard="budget"}', values: '1x40'}
      - {series: 'perfward_action_timestamp_seconds{service="perfward", namespace="monitoring", pod="q", instance="2", exported_service="a", exported_namespace="shop", team="x", severity="low", step="rolled_back"}', values: '0x40'}
    promql_expr_test:
      - eval_time: 32m
        expr: count without (alertstate, reason, step) (ALERTS{alertname!="PerfwardDown"})
        exp_samples:
          - {labels: '{alertname="PerfwardAnomaly", service="a", namespace="shop", team="x", severity="low"}', value: 1}
          - {labels: '{alertname="PerfwardServiceSilent", service="a", namespace="shop", team="x", severity="low"}', value: 1}
          - {labels: '{alertname="PerfwardActionFailed", service="a", namespace="shop", team="x", severity="low"}', value: 1}
          - {labels: '{alertname="PerfwardWindowsStopped", service="a", namespace="shop", team="x", severity="warning"}', value: 1}
          - {labels: '{alertname="PerfwardServiceUnjudged", service="a", namespace="shop", team="x", severity="warning"}', value: 1}
          - {labels: '{alertname="PerfwardApprovalWanted", service="a", namespace="shop", team="x", severity="warning"}', value: 1}
          - {labels: '{alertname="PerfwardBudgetExhausted", service="a", namespace="shop", team="x", severity="warning"}', value: 1}
          - {labels: '{alertname="PerfwardTrap", service="a", namespace="shop", team="x", severity="info"}', value: 1}
          - {labels: '{alertname="PerfwardActionRolledBack", service="a", namespace="shop", team="x", severity="info"}', value: 1}

  - name: new labels end the old alert at once, and only the new one holds through a gap
    interval: 1m
    input_series:
      - {series: 'perfward_anomaly_firing{service="a", instance="1", team="x"}', values: '1 1 stale'}
      - {series: 'perfward_last_window_timestamp_seconds{service="a", instance="1", team="x"}', values: '0 0 stale'}
      - {series: 'perfward_anomaly_firing{service="a", instance="2", team="y"}', values: '_ _ 1 1 stale'}
      - {series: 'perfward_last_window_timestamp_seconds{service="a", instance="2", team="y"}', values: '_ _ 0 60 stale'}
    promql_expr_test:
      - {eval_time: 1m, expr: &teams 'count by (team) (ALERTS{alertname="PerfwardAnomaly"})', exp_samples: [{labels: '{team="x"}', value: 1}]}
      - {eval_time: 2m, expr: *teams, exp_samples: [{labels: '{team="y"}', value: 1}]}
      - {eval_time: 9m, expr: *teams, exp_samples: [{labels: '{team="y"}', value: 1}]}
      - {eval_time: 20m, expr: *teams, exp_samples: []}

  - name: a new severity, or a scrape that starts to honour labels, makes no duplicate
    interval: 1m
    input_series:
      - {series: 'perfward_trap{service="perfward", exported_service="a", severity="low"}', values: '1 1 stale'}
      - {series: 'perfward_trap{service="a"}', values: '_ _ 1x5'}
      - {series: 'perfward_anomaly_firing{service="perfward", exported_service="a"}', values: '1 1 stale'}
      - {series: 'perfward_anomaly_firing{service="a"}', values: '_ _ 1x5'}
    promql_expr_test:
      - eval_time: 4m
        expr: count by (alertname) (ALERTS{service="a"})
        exp_samples: [{labels: '{alertname="PerfwardTrap"}', value: 1}, {labels: '{alertname="PerfwardAnomaly"}', value: 1}]

  - name: a worker that has lost a service raises nothing for it, nor does its last value when the owner restarts
    interval: 1m
    input_series:
      - {series: 'perfward_anomaly_firing{service="a", instance="1"}', values: '1x30 stale'}
      - {series: 'perfward_silent{service="a", instance="1"}', values: '1x30 stale'}
      - {series: 'perfward_last_window_timestamp_seconds{service="a", instance="1"}', values: '0x30 stale'}
      - {series: 'perfward_window_seconds{service="a", instance="1"}', values: '60x30 stale'}
      - {series: 'perfward_anomaly_firing{service="a", instance="2"}', values: '0x30 stale'}
      - {series: 'perfward_last_window_timestamp_seconds{service="a", instance="2"}', values: '60+60x30 stale'}
      - {series: 'perfward_window_seconds{service="a", instance="2"}', values: '60x30 stale'}
    promql_expr_test:
      - {eval_time: 35m, expr: 'count_over_time(ALERTS{service="a"}[1h])', exp_samples: []}

  - name: two services that two workers export are not four
    interval: 1m
    input_series:
      - {series: 'perfward_throughput{service="a", instance="1"}', values: '9x9'}
      - {series: 'perfward_shift_timestamp_seconds{service="a", instance="1"}', values: '0x9'}
      - {series: 'perfward_shift_timestamp_seconds{service="a", instance="2"}', values: '0x9'}
      - {series: 'perfward_shift_timestamp_seconds{service="b", instance="1"}', values: '0x9'}
      - {series: 'perfward_shift_timestamp_seconds{service="b", instance="2"}', values: '0x9'}
      - {series: 'perfward_shift_ratio{service="a", instance="1"}', values: '-0.03x9'}
      - {series: 'perfward_shift_ratio{service="a", instance="2"}', values: '-0.03x9'}
      - {series: 'perfward_shift_ratio{service="b", instance="1"}', values: '-0.03x9'}
      - {series: 'perfward_shift_ratio{service="b", instance="2"}', values: '-0.03x9'}
    promql_expr_test:
      - {eval_time: 5m, expr: 'ALERTS{alertname="PerfwardFleetShift"}', exp_samples: []}

  - name: an installation in another namespace lends neither figures nor links, and the cause holds through a gap
    interval: 1m
    input_series:
      - {series: 'perfward_anomaly_firing{service="perfward", exported_service="a/b c", namespace="live", instance="1"}', values: '1 1 stale'}
      - {series: 'perfward_last_window_timestamp_seconds{service="perfward", exported_service="a/b c", namespace="live", instance="1"}', values: '0 0 stale'}
      - {series: 'perfward_alert_info{service="perfward", exported_service="a/b c", namespace="live", instance="1", summary="a/b c: its own", alert_description="Its own."}', values: '1 1 stale'}
      - {series: 'perfward_web_info{service="perfward", namespace="live", instance="1", url="https://live.example"}', values: '1 1 stale'}
      - {series: 'perfward_anomaly_firing{service="perfward", exported_service="a/b c", namespace="test", instance="0"}', values: '0x9'}
      - {series: 'perfward_last_window_timestamp_seconds{service="perfward", exported_service="a/b c", namespace="test", instance="0"}', values: '60x9'}
      - {series: 'perfward_alert_info{service="perfward", exported_service="a/b c", namespace="test", instance="0", summary="other"}', values: '1x9'}
    alert_rule_test:
      - eval_time: 1m
        alertname: PerfwardAnomaly
        exp_alerts:
          - exp_labels: {service: a/b c, namespace: live, severity: critical}
            exp_annotations:
              summary: "a/b c: its own"
              description: Its own.
              service_url: https://live.example/service?name=a%2Fb+c
              runbook_url: https://live.example/runbook#perfwardanomaly
      - eval_time: 8m
        alertname: PerfwardAnomaly
        exp_alerts:
          - exp_labels: {service: a/b c, namespace: live, severity: critical}
            exp_annotations:
              summary: "a/b c: its own"
              description: Its own.
              service_url: https://live.example/service?name=a%2Fb+c
              runbook_url: https://live.example/runbook#perfwardanomaly
