# Alerts show on Alertmanager's page, and go nowhere else until the receivers are filled in.
route:
  receiver: on-call
  group_by: [alertname, service, event, severity]  # with `severity`, a page never waits behind a warning
  group_wait: 30s  # longer than a scrape and an evaluation, so that incidents which open together are seen together
  routes:
    - matchers: ['alertname="PerfwardEventMember"']
      receiver: nobody
    - matchers: ['severity=~"warning|info"']
      receiver: warnings
      repeat_interval: 4d  # a warning stays active for a day after it subsides, and should notify once
      # Your teams' routes for warnings go here, under `routes`.
    # Your teams' routes for pages go here.

inhibit_rules:
  # A warning that has become critical stays active, so that it is not reported as resolved, and says no more.
  - source_matchers: ['alertname="PerfwardAnomaly"', 'severity!="warning"']
    target_matchers: ['alertname="PerfwardAnomaly"', 'severity="warning"']
    equal: [job, cluster, namespace, service]
  # The event notifies in place of its members. One that is only a warning stands in for warnings alone.
  - source_matchers: ['alertname="PerfwardEventMember"', 'notified_by="event"', 'service_severity!="warning"']
    target_matchers: ['alertname="PerfwardAnomaly"']
    equal: [job, cluster, namespace, service]
  - source_matchers: ['alertname="PerfwardEventMember"', 'notified_by="event"']
    target_matchers: ['alertname="PerfwardAnomaly"', 'severity="warning"']
    equal: [job, cluster, namespace, service]
  # It does not tell a receiver that an early member has told. Add to `equal` every label that you route by.
  - source_matchers: ['alertname="PerfwardEventMember"', 'notified_by="own"']
    target_matchers: ['alertname="PerfwardEvent"']
    equal: [job, cluster, event, service_severity, team]

receivers:
  - name: on-call
  - name: warnings  # a chat channel or a ticket queue, which wakes nobody
  - name: nobody
