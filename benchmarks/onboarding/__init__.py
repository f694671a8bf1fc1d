"""From a history in a real Prometheus to a report, with `perfward init`."""
