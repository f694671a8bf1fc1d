# Alerts show on Alertmanager's page, and go nowhere else until the receiver is filled in.
route:
  receiver: on-call
  group_by: [alertname, service]
  group_wait: 10s

receivers:
  - name: on-call
