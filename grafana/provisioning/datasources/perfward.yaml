apiVersion: 1
datasources:
  - name: perfward
    uid: perfward  # the alert rules name it
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL  # from Grafana's environment
    jsonData:
      httpMethod: POST
      timeInterval: 15s  # the scrape interval
