"""Tallies from Prometheus, or from anything that speaks its query API."""
