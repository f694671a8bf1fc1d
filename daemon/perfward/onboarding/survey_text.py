"""What `init` found and left out, in words, each with the option that changes it."""

from __future__ import annotations

from collections.abc import Collection

from perfward.ingest.prometheus.reader import Survey


def describe_survey(survey: Survey) -> str:
    """Names come from the server, so control characters are escaped."""
    found, left = [], []
    statuses, routes = survey.about("status labels"), survey.about("route labels")
    having, without = survey.about("with status"), survey.about("without status")
    for subject, services in survey.about("services").items():
        name = subject.partition(" ")[0]
        found += [f"{subject}: {len(services)} service{'s' * (len(services) != 1)}", f"  {abridged(services, 12)}"]
        by_route = f"routes by {abridged(routes[name])}" if routes[name] else "no routes, so a change of mix can page"
        failing = f"failures by {abridged(statuses[name])}" if statuses[name] else "no status, so errors go unseen"
        found.append(f"  {by_route}; {failing}")
        if statuses[name] and (bare := set(without.get(name, ())) - set(having.get(name, ()))):
            found.append(f"  no status in {abridged(bare)}, so errors go unseen there")
    if found:
        found.append("To choose other labels: --set service=LABELS, route=LABELS, status=LABEL")
        releases = [f"{source} for {len(services)}" for source, services in survey.about("release").items()]
        found.append(f"Releases: {', '.join(releases) or 'none found'}  (--set info=METRIC --set release=LABEL)")
        found += [f"Other settings: {abridged(names)}" for names in survey.about("settings").values() if names]
    for reason, names in survey.about("skipped histograms").items():
        left.append(f"Histograms that are {reason}: {abridged(names)}  (--set also=PATTERN)")
    for name, services in survey.about("counted once").items():
        left.append(
            f"{name} for {abridged(services)}, where a closer histogram counts the same requests  (--set skip=PATTERN)"
        )
    for topic, what, option in (
        ("skipped routes", "Health checks and the like", "--set skip_routes=PATTERN"),
        ("sessions", "WebSocket sessions and streams, on", "a convention's `sessions`"),
        ("skipped services", "The control plane", "--set skip_services=PATTERN"),
        ("unnamed", "Series with no usable name of a service, in", "--set service=LABELS"),
    ):
        left += [f"{what}: {abridged(names)}  ({option})" for names in survey.about(topic).values()]
    lines = []
    for heading, section in (("Found:", found), ("Left out:", left)):
        lines += [heading, *(f"  {line}" for line in section)] if section else []
    return "".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) + "\n" for line in lines)


def abridged(names: Collection[str], most: int = 5) -> str:
    return ", ".join(sorted(names)[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
