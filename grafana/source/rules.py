"""Prometheus's alert rules from rules.yml.j2, which names the parts that they have in common."""

from pathlib import Path

from jinja2 import Environment, StrictUndefined

from grafana.source.series import LAST_WINDOW, current, pages, per_service, warnings

# For an alert whose daemon gives no text.
NO_SUMMARY = "{{ $labels.service }} does worse than its configuration and workload explain"
NO_DESCRIPTION = "The service's page shows each signal, the reference and what has changed."


def render() -> str:
    """Braces belong to Prometheus's own templates, so these are written in angle brackets."""
    templates = Environment(
        "<%", "%>", "<<", ">>", "<#", "#>", undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    template = templates.from_string(Path(__file__).with_name("rules.yml.j2").read_text())
    return template.render(
        current=current,
        per_service=per_service,
        pages=pages,
        warnings=warnings,
        LAST_WINDOW=LAST_WINDOW,
        NO_SUMMARY=NO_SUMMARY,
        NO_DESCRIPTION=NO_DESCRIPTION,
    )
