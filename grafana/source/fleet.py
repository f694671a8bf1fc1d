"""Which services need attention."""

from grafana.source.parts import dashboard, fixed, graph, override, row, stat, table, thresholds

ROWS = 100


def each(series: str, *labels: str) -> str:
    """One series a service, whichever worker exports it."""
    return f"max by ({', '.join(('service', *labels))}) ({series})"


def count(condition: str) -> str:
    """Zero only while some daemon is scraped."""
    return f"count({each(condition)}) or 0 * count(perfward_services)"


def top(query: str) -> str:
    return f"topk({ROWS}, {query})"


SHARE = f"{each('perfward_throughput')} / ({each('perfward_expected_throughput')} > 0)"
WORST = f"bottomk({ROWS}, {SHARE})"
FIRING = "perfward_anomaly_firing == 1"
LATE = "time() - perfward_last_window_timestamp_seconds > 4 * perfward_window_seconds + 120"
RED, AMBER = thresholds("green", (1, "red")), thresholds("green", (1, "orange"))

PANELS = [
    stat("Services", "Watched by all daemons together.", "sum(perfward_services)"),
    stat("Firing", "They complete less work than can be explained.", count(FIRING), thresholds=RED),
    stat("Silent", "They were busy, and suddenly show no demand.", count("perfward_silent == 1"), thresholds=RED),
    stat("No windows", "They have stopped sending windows.", count(LATE), thresholds=AMBER),
    stat("Not judged", "They are warming up, idle or in maintenance.", count("perfward_unjudged")),
    stat("In a trap", "A nearby configuration would be better.", count("perfward_trap == 1"), thresholds=AMBER),
    table(
        "Firing",
        "Services whose alert fires.",
        {"throughput": (top(each(f"perfward_throughput and {FIRING}")), "short")},
        "No alert is firing",
        width=8,
    ),
    table(
        "Furthest below expectation",
        f"The {ROWS} services whose last window had the smallest share of its expected throughput.",
        {
            "of expected": (WORST, "percentunit"),
            "throughput": (f"{each('perfward_throughput')} and {WORST}", "short"),
            "expected": (f"{each('perfward_expected_throughput')} and {WORST}", "short"),
            "p-value": (f"{each('perfward_p_value')} and {WORST}", "none"),
        },
        "No service has been judged yet",
        width=16,
        rising=True,
    ),
    graph(
        "Services in trouble",
        "Many at once point to something that they share.",
        {"firing": count(FIRING), "silent": count("perfward_silent == 1"), "no windows": count(LATE)},
        overrides=[override("firing", color=fixed("red"))],
        min=0,
        decimals=0,
    ),
    graph(
        "Share of expected throughput",
        "Across services, in their last windows.",
        {"median": f"quantile(0.5, {SHARE})", "5th percentile": f"quantile(0.05, {SHARE})", "worst": f"min({SHARE})"},
        "percentunit",
    ),
    row("Diagnosis"),
    table(
        "Lasting shifts",
        "Each service's last change of level that configuration and workload do not explain.",
        {
            "began": (top(f"1000 * {each('perfward_shift_timestamp_seconds')}"), "dateTimeFromNow"),
            "size": (
                f"{each('perfward_shift_ratio')} and {top(each('perfward_shift_timestamp_seconds'))}",
                "percentunit",
            ),
        },
        "No shift has been found",
    ),
    table(
        "Calibration",
        "The recent share of windows outside incidents with p <= 0.05. Above 10%, the space lacks what varies.",
        {
            "small p-values": (top(each("perfward_small_p_ratio")), "percentunit"),
            "fallbacks": (
                f"{each('perfward_fallback_ratio')} and {top(each('perfward_small_p_ratio'))}",
                "percentunit",
            ),
        },
        "No service has been judged yet",
    ),
    row("Reconfiguration"),
    table(
        "Advice",
        "The best advised change for each service.",
        {"expected gain": (top(each("perfward_advice_gain_ratio", "cause", "change")), "percentunit")},
        "Nothing is advised",
    ),
    table(
        "Last steps",
        "`perfward actions list` has the whole trail.",
        {"when": (top(f"1000 * {each('perfward_action_timestamp_seconds', 'step', 'change')}"), "dateTimeFromNow")},
        "There has been no action",
    ),
    table(
        "Waiting for approval",
        "Run `perfward actions approve ACTION`, or reject it.",
        {"waiting": (each("perfward_action_proposed", "action", "change"), "bool_yes_no")},
        "Nothing is waiting",
        width=10,
    ),
    table(
        "Held up by a guard",
        "A change is wanted, but may not start.",
        {"held up": (each("perfward_action_blocked", "guard"), "bool_yes_no")},
        "Nothing is held up",
        width=7,
    ),
    table(
        "Left alone after a failure",
        "Until an operator clears them.",
        {"on hold": (each("perfward_action_hold", "step"), "bool_yes_no")},
        "No action has failed",
        width=7,
    ),
]

DASHBOARD = dashboard("Fleet", "Which services need attention.", PANELS)
