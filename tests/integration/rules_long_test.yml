rule_files: [../../connectors/prometheus/rules.yml]
evaluation_interval: 10m
tests:
  - name: after a day, a service that has stopped is taken as retired
    interval: 4m
    input_series:
      - {series: 'perfward_last_window_timestamp_seconds{service="a"}', values: '0x400'}
      - {series: 'perfward_window_seconds{service="a"}', values: '300x400'}
    promql_expr_test:
      - {eval_time: 24h, expr: 'count(ALERTS{alertname="PerfwardWindowsStopped", alertstate="firing"})', exp_samples: [{value: 1}]}
      - {eval_time: 25h, expr: 'count(ALERTS{alertname="PerfwardWindowsStopped", alertstate="firing"})', exp_samples: []}

  - name: a service never warms up
    interval: 1m
    input_series:
      - {series: 'perfward_unjudged{service="a", reason="warming_up"}', values: '1x400'}
      - {series: 'perfward_unjudged{service="b", reason="no_demand"}', values: '1x400'}
    promql_expr_test:
      - {eval_time: 1h, expr: 'count(ALERTS{alertname="PerfwardServiceUnjudged", alertstate="firing"})', exp_samples: []}
      - {eval_time: 370m, expr: 'count(ALERTS{alertname="PerfwardServiceUnjudged", alertstate="firing"})', exp_samples: [{value: 1}]}
