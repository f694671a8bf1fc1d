"""Four simulated hours of widely used stacks. In each, `pay` fails 30% of its requests and `cart` none."""

import numpy as np

from benchmarks.onboarding.cluster import HTTP, Cluster, labels_of
from tests.support.known_series import T0, WINDOW, WINDOWS

CLUSTER = Cluster(1, T0 + WINDOWS * WINDOW, (WINDOWS + 12) / 288)
RATE, MEAN, SHARES = 20, 0.04, {"cart": 0.0, "pay": 0.3}
LATER = CLUSTER.times > T0 + 20 * WINDOW
TTFT = "vllm:time_to_first_token_seconds"


def counter(name, labels, rate, live=None):
    live = CLUSTER.always if live is None else live
    return CLUSTER.gauge(name, labels_of(labels), np.cumsum(60 * rate * live), live)


def timed(name, labels, rate=RATE, mean=MEAN, live=None):
    yield counter(f"{name}_count", labels, rate, live)
    yield counter(f"{name}_sum", labels, rate * mean, live)


def both(template, ok, failed):
    """The labels and the rate of each outcome of both services."""
    for app, share in SHARES.items():
        yield from (
            (f"{template.format(app=app)} {ok}", RATE * (1 - share)),
            (f"{template.format(app=app)} {failed}", RATE * share),
        )


def with_status(name, template, ok, failed, mean=MEAN):
    for labels, rate in both(template, ok, failed):
        yield from timed(name, labels, rate, mean)


def with_counter(name, counted, template, ok, failed, mean=MEAN):
    for app in SHARES:
        yield from timed(name, template.format(app=app), RATE, mean)
    yield from (counter(counted, labels, rate) for labels, rate in both(template, ok, failed))


def gateways():
    kong = "job=kong namespace=edge service=kong-proxy instance=k:1 exported_service=kong-{app} route=all"
    yield from with_counter("kong_request_latency_ms", "kong_http_requests_total", kong, "code=200", "code=502", 40)
    yield from timed("kong_upstream_latency_ms", kong.format(app="pay"), mean=30)
    traefik = (
        "job=traefik namespace=edge service=traefik instance=t:1 method=GET exported_service=shop-{app}-80@kubernetes"
    )
    yield from with_status("traefik_service_request_duration_seconds", traefik, "code=200", "code=500")
    yield from timed("traefik_entrypoint_request_duration_seconds", "job=traefik instance=t:1 code=200")
    yield from timed("traefik_service_request_duration_seconds", f"{traefik.format(app='own')} code=200")
    yield from timed(HTTP, "job=own namespace=shop instance=own:1 code=200")
    for backend, share in (("tenant-1@file", 0), ("tenant-2@file", 0.3)):
        for code, rate in (("200", 1 - share), ("500", share)):
            labels = f"job=traefik instance=t:1 exported_service={backend} code={code}"
            yield from timed("traefik_service_request_duration_seconds", labels, RATE * rate)
    linkerd = "job=linkerd namespace=linkerd deployment={app} instance={app}:4191 direction=inbound status_code=200"
    outcomes = "classification=success", "classification=failure"
    yield from with_counter("response_latency_ms", "response_total", linkerd, *outcomes, 40)
    outbound = f"{linkerd.format(app='cart')} direction=outbound"
    yield from timed("response_latency_ms", outbound, 99, 5)
    yield counter("response_total", f"{outbound} {outcomes[1]}", 99)


def counters():
    """Stacks that no convention knows."""
    unknown = "job=unknown-{app} instance=unknown-{app}:1 handler=/items"
    yield from with_counter(HTTP, "shop_replies_total", unknown, "status=2xx", "status=5xx")
    for decoy, rate in (("http_client_requests_total", RATE), ("http_request_retries_total", RATE / 4)):
        yield counter(decoy, f"{unknown.format(app='cart')} code=500", rate)
    for app, share in SHARES.items():  # the counter has no routes, and the histogram times only successes
        target = f"job=routeless-{app} instance=routeless-{app}:1"
        for route, part in (("/a", 0.75), ("/b", 0.25)):
            yield from timed(HTTP, f"{target} route={route}", RATE * part * (1 - share))
        yield counter("answers_total", f"{target} code=200", RATE * (1 - share))
        yield counter("answers_total", f"{target} code=503", RATE * share)
    yield counter("http_request_auth_total", f"{unknown.format(app='pay')} result=success", RATE)
    yield from timed(HTTP, "job=blind instance=blind:1 result=hit")
    yield counter("limit_checks_total", "job=blind instance=blind:1 result=allowed", RATE)
    for route, code in (("/x", 200), ("/health", 503)):
        yield from timed(HTTP, f"job=unready instance=unready:1 path={route}")
        yield counter("answers_total", f"job=unready instance=unready:1 handler={route} code={code}", RATE)
    yield from timed(HTTP, "job=refusing instance=refusing:1")
    yield from (
        counter("answers_total", f"job=refusing instance=refusing:1 code={code}", RATE / 2) for code in (200, 404)
    )
    for pod, version, rate, share, live in (("a", 1, RATE, 0, None), ("b", 2, 0.1, 0.5, LATER)):
        target = f"job=canary instance=canary-{pod}:1 version={version}"
        yield from timed(HTTP, target, rate, live=live)
        yield counter("answers_total", f"{target} code=200", rate * (1 - share), live)
        yield counter("answers_total", f"{target} code=500", rate * share, live)


def kubernetes():
    def pod(name, number=0):
        return f"namespace=k8s pod={name}-5d9c7-x2x4{'bc'[number]} instance={name}-{number}:80"

    for number in range(2):
        for job in ("twice", "twice-headless", "a-canary")[: 2 + number]:
            yield from timed(HTTP, f"{pod('twice', number)} job={job} service={job} code=200", RATE / 2)
        for job in ("named", "named-metrics"):
            yield from timed(HTTP, f"{pod('named', number)} job={job} application=named code=200", RATE / 2)
        for service in ("endpoints", "endpoints-headless"):
            target = f"{pod('endpoints', number)} job=kubernetes-service-endpoints service={service}"
            yield from timed(HTTP, f"{target} code=200", RATE / 2)
            yield CLUSTER.gauge("up", labels_of(target), 1)
    for name in ("left", "right"):
        for job in (name, "all"):
            yield from timed(HTTP, f"{pod(name)} job={job} code=200")
        yield from timed(HTTP, f"{pod('tenants')} job=tenants service=tenant-{name} code=200")
    mesh = (
        "job=mesh reporter=destination destination_workload=meshed destination_workload_namespace=k8s response_code=200"
    )
    for number, live in enumerate((None, LATER)):
        labels = f"{pod('meshed', number)} {mesh} destination_version=unknown destination_canonical_revision=latest"
        yield from timed("istio_request_duration_milliseconds", labels, RATE / 10**number, 40, live)
        for container, image in (("istio-proxy", "proxyv2:1.24"), ("app", f"meshed:{number + 1}.0")):
            own = labels_of(f"{pod('meshed', number)} job=kube-state-metrics container={container} image={image}")
            yield CLUSTER.gauge("kube_pod_container_info", own, 1, live)


def others():
    for label in ("rpc_response_status_code", "rpc_status_code"):
        rpc = f"job={label}/{{app}} instance=rpc rpc_method=Get"
        yield from with_status("rpc_server_call_duration_seconds", rpc, f"{label}=OK", f"{label}=UNAVAILABLE")
    yield from timed("traces_service_graph_request_server_seconds", "job=collector client=user server=shop")
    yield from timed("hubble_http_request_duration_seconds", "job=cilium instance=node:1 method=GET")
    for word in ("base64encode", "i18n-keys", "a11y-report", *(f"items/sku-{number}" for number in range(12))):
        yield from timed(HTTP, f"job=paths instance=paths:1 code=200 path=/{word}", 1)
    yield from timed("vllm:e2e_request_latency_seconds", "job=model instance=model:1")
    yield from timed(TTFT, "job=model instance=model:1", mean=0.2)
    yield from timed("resize_duration_seconds", "job=resizer instance=resizer:1")
    yield counter("jobs_done_total", "job=worker instance=worker:1 queue=mail", 5 + CLUSTER.random.random(len(LATER)))
    yield counter("jobs_queued_total", "job=worker instance=worker:1 queue=mail", 5.5)
    yield CLUSTER.gauge("worker_threads", labels_of("job=worker instance=worker:1 queue=mail"), 4)
    yield CLUSTER.gauge("worker_build_info", labels_of("job=worker instance=worker:1 queue=mail version=1"), 1)
    yield CLUSTER.gauge("node_disk_io_now", labels_of("job=node instance=node:1"), 0)
    for job, up in (("worker", 1), ("node", 1), ("resizer", 1), ("broken", 0), ("bare", 1), ("model", 1)):
        yield CLUSTER.gauge("up", labels_of(f"job={job} instance={job}:1"), up)


def history():
    for part in (gateways, counters, kubernetes, others):
        yield from part()
