# A whole Prometheus configuration. For one that you already run, take the rule file and the scrape job.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: perfward  # the rules look for this name
    static_configs:
      - targets: ["127.0.0.1:9464"]  # every worker
