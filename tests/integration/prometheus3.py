"""What only Prometheus 3 stores: names with dots, and native histograms with custom buckets. Run `make prometheus3`."""

import json
import re
import struct
import time

import numpy as np
import pytest

from tests.support.in_process import run
from tests.support.prometheus import Prometheus
from tests.support.remote_write import RECEIVER, field, labelled, time_series, varint, write, zigzag

END = int(time.time()) // 300 * 300
TIMES = np.arange(END - 8 * 3600 + 7, END, 60)
BOUNDS = (0.01, 0.03, 0.07, 0.15, 0.3, 0.7, 1.5, 3, 7)


def init(folder, body):
    with Prometheus(folder, flags=[RECEIVER]) as server:
        write(server.url, body)
        result = run("init", server.url, "--since", "1d", "--until", END, "--out", folder / "out")
    assert result.returncode == 0, result.stderr
    assert "go without" not in result.stdout
    return result.stdout, [json.loads(line) for line in (folder / "out/windows.jsonl").read_text().splitlines()]


def test_services_with_dots_and_with_underscores_are_all_found(tmp_path):
    def series(job, dot, name, rate, **labels):
        spelled = {label.replace("_", dot): value for label, value in labels.items()}
        samples = [(moment, rate * (moment - TIMES[0]) + 1) for moment in TIMES.tolist()]
        return time_series({"__name__": name.replace(".", dot), "job": job, "instance": job, **spelled}, samples)

    body = b""
    for job, dot in (("dots", "."), ("underscores", "_")):
        body += series(job, dot, "target_info", 0, service_version=f"{job}-1")
        for end, each in (("count", 1), ("sum", 0.05)):
            for code, rate in (("200", 9), ("500", 1)):
                labels = {"http_route": "/cart", "http_response_status_code": code}
                body += series(job, dot, f"http.server.request.duration_seconds_{end}", rate * each, **labels)
            for kind, rate in (("SERVER", 10), ("CLIENT", 70)):
                labels = {"service_name": f"span-{job}", "span_kind": f"SPAN_KIND_{kind}", "span_name": "/cart"}
                body += series("collector", dot, f"traces.span.metrics.duration_seconds_{end}", rate * each, **labels)
    last = {window["service"]: window for window in init(tmp_path, body)[1]}
    assert last.keys() == {"dots", "underscores", "span-dots", "span-underscores"}
    for job in ("dots", "underscores"):
        assert last[job]["routes"] == {"/cart": {"count": 3000, "errors": 300, "sum": 150}}
        assert (last[job]["config"], last[f"span-{job}"]["routes"]["/cart"]["count"]) == ({"release": f"{job}-1"}, 3000)


def test_custom_buckets_keep_their_bounds_and_a_stall_in_an_empty_one_pages(tmp_path):
    random, counts, total = np.random.default_rng(1), np.zeros(len(BOUNDS) + 1, int), 0.0
    message = labelled({"__name__": "http_request_duration_seconds", "job": "cart", "code": "200"})
    for moment in TIMES.tolist():
        stalling = random.random(600) < 0.1 * (END - 3600 <= moment < END - 1800)
        seconds = random.lognormal(np.log(0.05), 0.4, 600) * np.where(stalling, 40, 1)
        counts += np.bincount(np.searchsorted(BOUNDS, seconds), minlength=len(counts))
        total += float(seconds.sum())
        deltas = b"".join(varint(zigzag(delta)) for delta in np.diff(counts, prepend=0).tolist())
        point = field(1, int(counts.sum())) + field(3, total) + field(4, zigzag(-53))  # the schema of custom buckets
        point += field(11, field(1, 0) + field(2, len(counts))) + field(12, deltas) + field(15, 1000 * moment)
        message += field(4, point + field(16, struct.pack(f"<{len(BOUNDS)}d", *BOUNDS)))
    said, windows = init(tmp_path, field(1, message))
    routes = [window["routes"]["all requests"] for window in windows]
    assert {float(bound) for route in routes for bound in route["buckets"]} == set(BOUNDS)
    assert [routes[9]["buckets"][bound] / 3000 for bound in ("0.03", "0.07")] == pytest.approx([0.1, 0.8], abs=0.03)
    assert re.findall(r"(\S+) +anomaly .*?: (\w+ \w+)", said) == [("cart", "stalled requests")]
