"""Writes the dashboards and the alert rules: `make grafana`."""

from grafana.source import ROOT, files

for name, text in files().items():
    (ROOT / name).write_text(text)
