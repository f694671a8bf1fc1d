"""From two weeks in a real Prometheus to a report, with `perfward init`."""
