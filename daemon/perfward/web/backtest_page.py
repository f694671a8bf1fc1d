"""The report of `perfward init`: a replay's report, with every page that would have been sent at its top."""

from __future__ import annotations

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from perfward.fleet.backtest import Backtest
from perfward.fleet.watch import Watch
from perfward.web import charts, pages

_templates = Environment(loader=PackageLoader("perfward.web"), autoescape=True, undefined=StrictUndefined)
_templates.filters |= {"clock": charts.clock, "duration": pages.duration}


def backtest_page(watch: Watch, source: str, result: Backtest, notes: Sequence[str]) -> str:
    head, main, rest = pages.report_page(watch, source).partition("<main>")
    return head + main + _templates.get_template("backtest.html").render(result=result, notes=notes) + rest
