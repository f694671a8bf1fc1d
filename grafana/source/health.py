"""The daemons themselves."""

from grafana.source.parts import dashboard, graph, row, stat, table, thresholds, words

JOB = '{job="perfward"}'
ONE_IS_GOOD, ZERO_IS_GOOD = thresholds("red", (1, "green")), thresholds("green", (1, "red"))


def rate(counter: str, labels: str = "instance") -> str:
    return f"sum by ({labels}) (rate({counter}[$__rate_interval]))"


PANELS = [
    stat("Ready", "Daemons that are judging their input.", "sum(perfward_ready)", thresholds=ONE_IS_GOOD),
    stat("Not ready", "Daemons that run, but do not judge.", "sum(1 - perfward_ready)", thresholds=ZERO_IS_GOOD),
    stat("Down", "Daemons that Prometheus cannot scrape.", f"sum(1 - up{JOB})", thresholds=ZERO_IS_GOOD),
    stat(
        "Last reload",
        "After a failed reload, a daemon keeps its old configuration.",
        "min(perfward_config_last_reload_successful)",
        mappings=words("Failed", "OK"),
        thresholds=ONE_IS_GOOD,
    ),
    stat(
        "Fullest daemon",
        "Its services, as a share of limits.max_services.",
        "max(perfward_services / perfward_max_services)",
        "percentunit",
        thresholds=thresholds("green", (0.8, "orange"), (1, "red")),
    ),
    stat(
        "Kill switch",
        "Absent unless some service may be reconfigured.",
        "max(perfward_kill_switch)",
        mappings=words("Off", "On"),
        thresholds=thresholds("green", (1, "orange")),
    ),
    row("Input"),
    graph("Messages", "By outcome.", {"{{status}}": rate("perfward_windows_total", "status")}, "mps", (8, 8), min=0),
    graph(
        "Rejected messages",
        "By reason. Each is kept, in the rejected topic or at /api/v1/rejected.",
        {"{{reason}}": rate("perfward_rejected_total", "reason")},
        "mps",
        (8, 8),
        noValue="None",
        min=0,
    ),
    graph(
        "Kafka lag",
        "Messages not yet judged.",
        {"partition {{partition}}": "max by (partition) (perfward_lag_messages)"},
        size=(8, 8),
        noValue="Not on Kafka",
        min=0,
    ),
    graph(
        "Collected windows",
        "Windows made from Prometheus: sent, or why they were left out.",
        {
            "{{source}}: {{outcome}}": rate("perfward_collect_windows_total", "source, outcome"),
            "{{source}}: failed attempts": rate("perfward_collect_failures_total", "source"),
        },
        "ops",
        noValue="No collector",
        min=0,
    ),
    graph(
        "Collector lag",
        "How long the next window has been due.",
        {"{{source}}": "max by (source) (perfward_collect_lag_seconds)"},
        "s",
        noValue="No collector",
        min=0,
    ),
    row("Load"),
    graph(
        "Time spent",
        "A daemon that judges and stores for nearly all of the time is falling behind.",
        {
            "{{instance}} judging": rate("perfward_scoring_seconds_total"),
            "{{instance}} storing": rate("perfward_commit_seconds_total"),
            "{{instance}} CPU": rate(f"process_cpu_seconds_total{JOB}"),
        },
        "percentunit",
        min=0,
    ),
    graph(
        "Memory",
        "The process, and the services' state within it.",
        {"{{instance}} resident": f"process_resident_memory_bytes{JOB}", "{{instance}} state": "perfward_state_bytes"},
        "bytes",
        min=0,
    ),
    graph("Services", "By daemon.", {"{{instance}}": "perfward_services"}, size=(8, 8), min=0, decimals=0),
    graph("State written", "By daemon.", {"{{instance}}": rate("perfward_state_written_bytes_total")}, "Bps", (8, 8)),
    graph(
        "Batches not stored",
        "Nothing of such a batch is kept. It is read, or must be sent, again.",
        {"{{instance}}": rate("perfward_commit_failures_total")},
        "ops",
        (8, 8),
        min=0,
    ),
    row("What is running"),
    table(
        "Daemons",
        "Workers of one group should run one version.",
        {
            "started": (
                f"1000 * max by (instance, version) (perfward_build_info * on (job, instance) group_left "
                f"process_start_time_seconds{JOB})",
                "dateTimeFromNow",
            )
        },
        "No daemon is scraped",
    ),
    table(
        "Bundles",
        "Build a bundle again when its system has changed.",
        {
            "built": (
                "1000 * max by (space, origin, bundle_id) (perfward_bundle_built_timestamp_seconds)",
                "dateTimeFromNow",
            )
        },
        "No daemon is scraped",
    ),
]

DASHBOARD = dashboard("Health", "The daemons themselves.", PANELS)
