"""What `init` found and left out, in words, each with the option that changes it."""

from __future__ import annotations

from collections.abc import Sequence

from perfward.ingest.batch import Survey


def told(survey: Survey) -> list[str]:
    """Names are the server's, so whatever a terminal would act on is shown as text."""
    found, left = [], []
    statuses, routes = survey.about("status labels"), survey.about("route labels")
    for subject, services in survey.about("services").items():
        name = subject.partition(" ")[0]
        found += [f"{subject}: {len(services)} service{'s' * (len(services) != 1)}", f"  {some(services, 12)}"]
        by_route = f"routes by {some(routes[name])}" if routes.get(name) else "no routes, so a change of mix can page"
        failing = f"failures by {some(statuses[name])}" if statuses.get(name) else "no status, so errors go unseen"
        found.append(f"  {by_route}; {failing}")
        if statuses.get(name) and (bare := sorted(survey["bare", name] - survey["with status", name])):
            found.append(f"  no status in {some(bare)}, so errors go unseen there")
    if found:
        found.append("To name services, routes or failures otherwise: --set service=LABELS, route=LABELS, status=LABEL")
        releases = [f"{source} for {len(services)}" for source, services in survey.about("release").items()]
        found.append(f"Releases: {', '.join(releases) or 'none found'}  (--set info=METRIC --set release=LABEL)")
        found += [f"Other settings: {some(names)}" for names in survey.about("settings").values() if names]
    for reason, names in survey.about("passed over").items():
        left.append(f"Histograms that are {reason}: {some(names)}  (--set also=PATTERN)")
    for name, services in survey.about("counted once").items():
        left.append(
            f"{name} for {some(services)}, where a closer histogram counts the same requests  (--set skip=PATTERN)"
        )
    for topic, what, option in (
        ("skipped routes", "Health checks and the like", "--set skip_routes=PATTERN"),
        ("sessions", "WebSocket sessions and streams, on", "a convention's `sessions`"),
        ("skipped services", "The control plane", "--set skip_services=PATTERN"),
        ("unnamed", "Series with no usable name of a service, in", "--set service=LABELS"),
    ):
        left += [f"{what}: {some(names)}  ({option})" for names in survey.about(topic).values()]
    lines = [
        *["Found:"] * bool(found),
        *(f"  {x}" for x in found),
        *["Left out:"] * bool(left),
        *(f"  {x}" for x in left),
    ]
    return ["".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines]


def some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(sorted(names)[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
