"""The manual's links lead somewhere, and the commands, metrics, alerts and routes that it shows exist."""

import re
from functools import cache
from urllib.parse import unquote

import pytest
import yaml
from markdown_it import MarkdownIt

from perfward.cli.main import COMMANDS, load_command
from perfward.fleet.catalog import Catalog
from perfward.fleet.status import DaemonStatus
from perfward.web.metrics import exposition
from perfward.web.server import Routes
from tests.signals.cost_signal import CpuCost
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = [page for page in PAGES if page.name != "CHANGELOG.md"]  # which also names what is gone


@cache
def tokens(page):
    blocks = MarkdownIt("commonmark").enable("table").parse(page.read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def anchors(page):
    """As GitHub makes them."""
    own = tokens(page)
    headings = (own[i + 1].content for i, token in enumerate(own) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def shown(pattern):
    """Every match in the manual's code, with its page."""
    code = ((page, t.content) for page in MANUAL for t in tokens(page) if t.type in ("fence", "code_inline"))
    found = {(match, page.name) for page, text in code for match in re.findall(pattern, text.replace("\\\n", " "))}
    assert len(found) > 10
    return found


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_lead_somewhere(page):
    targets = (token.attrs.get("href") or token.attrs.get("src") for token in tokens(page))
    dead = []
    for target in (unquote(own) for own in targets if own and "://" not in own):
        file, _, anchor = target.partition("#")
        path = (page.parent / file).resolve() if file else page
        if not path.exists() or (anchor and anchor not in anchors(path)):
            dead.append(target)
    assert dead == []


def test_every_page_is_linked_to():
    linked = {
        (p.parent / t.attrs["href"].partition("#")[0]).resolve() for p in PAGES for t in tokens(p) if "href" in t.attrs
    }
    assert [page.name for page in PAGES[1:] if page not in linked] == []


def test_the_walkthrough_names_code_that_exists():
    spans = (token.content for token in tokens(ROOT / "docs/walkthrough.md") if token.type == "code_inline")
    paths = {own for own in spans if "/" in own} - {"daemon/perfward"}
    assert len(paths) > 10
    assert [own for own in paths if not (ROOT / "daemon/perfward" / own).exists()] == []


def test_commands_and_their_flags_exist():
    wrong = []
    for line, page in shown(r"(?m)(?:^|[$|;&] +|bin/)perfward ([a-z][^\n|;&#]*)"):
        name, *words = line.split()
        command = load_command(name) if name in COMMANDS else None
        while words and hasattr(command, "commands"):
            command = command.commands.get(words.pop(0))
        flags = {flag for own in command.params for flag in (*own.opts, *own.secondary_opts)} if command else ()
        if not command or set(re.findall(r"(?<![\w-])--[a-z][\w.-]*", line)) - {*flags, "--help"}:
            wrong.append((line, page))
    assert wrong == []


def test_metrics_alerts_and_routes_exist_and_every_metric_is_described():
    status = DaemonStatus(Catalog())
    metrics = set(re.findall(r"# TYPE (perfward_\w+)", exposition(status)().decode()))
    example = (f"perfward_{CpuCost.metric}", "development.md")  # of the signal that this page adds
    named = shown(r"\bperfward_\w*[a-z]\b(?![_*])") - {example}
    assert [own for own in named if own[0] not in metrics and own[1] != "playbooks.md"] == []
    assert metrics - {name for name, page in shown(r"perfward_\w+") if page == "metrics.md"} == set()

    groups = yaml.safe_load((ROOT / "connectors/prometheus/rules.yml").read_text())["groups"]
    alerts = {rule["alert"] for group in groups for rule in group["rules"]}
    assert [own for own in shown(r"\bPerfward[A-Z]\w+") if own[0] not in alerts] == []

    resources = [own.get_info() for own in Routes(status, None, None).application().router.resources()]
    routes = [own.get("pattern") or re.compile(re.escape(own["path"])) for own in resources]
    paths = shown(r"(?<![\w}])(/api/v1/[a-z/]*[a-z]|/-/\w+)") - {("/api/v1/query", "prometheus.md")}  # Prometheus's
    assert [own for own in paths if not any(route.fullmatch(own[0]) for route in routes)] == []
