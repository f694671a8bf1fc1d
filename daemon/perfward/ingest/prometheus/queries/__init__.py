"""Throughput tallies from the PromQL queries of a preset or of the user."""
