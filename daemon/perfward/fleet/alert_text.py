"""The text of a service's alert. It is written here alone; Prometheus's rules and Grafana only show it."""

from __future__ import annotations

from typing import NamedTuple

from perfward.model.wording import sentence
from perfward.service.advice.throughput import worded
from perfward.service.snapshot import ServiceSnapshot
from perfward.signals import all_signals


class AlertText(NamedTuple):
    summary: str  # it keeps the figures of the window in which its signal first went wrong
    description: str  # of the last window


def alert_text(service: ServiceSnapshot, event: str | None) -> AlertText | None:
    """Null unless it fires. `event` is the summary of the one that it is a member of."""
    verdict, cause = service.latest.verdict, service.history.state.cause
    if not (service.firing and verdict and cause):
        return None
    judged = verdict.signals or {}
    signals = sorted(
        (own for name, own in all_signals().items() if name in judged), key=lambda s: s.name != cause.signal
    )
    sentences = [sentence(own.compared(judged[own.name].observed, judged[own.name].expected)) for own in signals]
    sentences.append(verdict.reason if verdict.p_value is None else f"The p-value is at most {verdict.p_value:.2g}.")
    if verdict.suspects:
        sentences.append(f"Suspect metrics: {', '.join(suspect.metric for suspect in verdict.suspects)}.")
    if service.advice and service.advice.options:
        sentences.append(f"Advised: {worded(service.advice.options[0].change)}.")
    if event is not None:
        sentences.append(event)
    return AlertText(f"{service.name}: {cause.summary}", " ".join(sentences))
