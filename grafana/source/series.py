"""PromQL that is right however the daemons are scraped. The rules and the dashboards share it."""

LAST_WINDOW = "perfward_last_window_timestamp_seconds"


def current(series: str) -> str:
    """Without those of a worker that still exports a service of which another has a later window."""
    behind = f"{LAST_WINDOW} < ignoring (instance, pod) group_left () max without (instance, pod) ({LAST_WINDOW})"
    return f"{series} unless on (instance, service, exported_service) ({behind})"


def restored(series: str, label: str) -> str:
    """If the scrape has a label of the same name, and does not honour ours, Prometheus renames ours."""
    return f'label_replace({series}, "{label}", "$1", "exported_{label}", "(.+)")'


def per_service(series: str, *dropped: str) -> str:
    """Under the service's own name and namespace, whichever worker exports it, and with all its other labels."""
    labels = ", ".join(("instance", "pod", "exported_service", "exported_namespace", *dropped))
    return f"max without ({labels}) ({restored(restored(series, 'service'), 'namespace')})"


def pages(series: str, *dropped: str) -> str:
    """For each service, as critical unless `routing` has given it another severity."""
    return f'label_replace({per_service(series, *dropped)}, "severity", "critical", "severity", "")'


def warnings(series: str, *dropped: str) -> str:
    """For each service, as a warning whatever `routing` says."""
    return f'label_replace({per_service(series, *dropped, "severity")}, "severity", "warning", "", "")'
