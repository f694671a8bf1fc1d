apiVersion: 1
providers:
  - name: perfward
    folder: perfward
    type: file
    options:
      path: /etc/grafana/dashboards/perfward
