"""A release's result in words."""

from __future__ import annotations

from collections.abc import Sequence

from perfward.detection.requests.explain import MOST_ROUTES, sentence
from perfward.model.release import Difference, ReleaseResult
from perfward.model.verdict import Cause
from perfward.model.wording import figure
from perfward.releases.decision import Finding


def cause(failed: Sequence[Finding], shown: ReleaseResult, setting: str) -> Cause:
    whole = [finding.difference for finding in failed if finding.difference.route is None] or [failed[0].difference]
    routes = list(dict.fromkeys(route for finding in failed if (route := finding.difference.route)))
    other = f"on {shown.against}" if shown.canary else "expected"
    words = f"{setting} {shown.release} has {' and '.join(map(_words, whole))} {other}"
    return Cause(whole[0].signal, routes[:MOST_ROUTES], words, {setting: shown.release or ""})


def reason(findings: Sequence[Finding], shown: ReleaseResult, setting: str) -> str:
    if failed := [finding for finding in findings if finding.difference.result == "fail"]:
        return sentence(cause(failed, shown, setting).summary)
    other = shown.against if shown.canary else f"the references of {shown.against}"
    amount = f"{shown.requests:,} requests in {shown.windows} window{'s' * (shown.windows != 1)}"
    if shown.result == "pass":
        if worse := " and ".join(_words(finding.difference) for finding in findings if finding.noticeable):
            return f"It is worse than {other}, but by too little to fail: {worse}, over {amount}."
        return f"Nothing is clearly worse than {other}, over {amount}."
    if warming := next((finding.difference for finding in findings if finding.improving), None):
        return f"It is still warming up: {_words(warming)} so far, and falling."
    undecided = " or ".join(own.name for own in shown.evidence if own.result == "pending") or "anything"
    return f"{amount} do not yet show whether it is worse than {other} in {undecided}."


def _words(own: Difference) -> str:
    where = f" on {own.route}" if own.route else ""
    return f"{own.name}{where} {figure(own.signal, own.observed)} against {figure(own.signal, own.expected)}"
