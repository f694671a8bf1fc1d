"""How soon an outage notifies, through real Prometheus and Alertmanager: `make bench-outages`."""
