"""`make chart`: the chart on a real API server, with etcd and the StatefulSet controller. No pod runs.

`OPERATOR_CRDS` may name a folder with the Prometheus Operator's definitions of ServiceMonitor and PrometheusRule.
"""

import json
import os
import secrets
import ssl
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import trustme
import yaml

from tests.support.helm import CHART, FIRST_START, ON_KAFKA, OPERATOR, conda_program, helm, rendered
from tests.support.processes import Process, eventually, free_port

RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
MONITORING = "/apis/monitoring.coreos.com/v1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cluster")


@pytest.fixture(scope="module")
def api(folder):
    store, peers, port, token = f"http://127.0.0.1:{free_port()}", free_port(), free_port(), secrets.token_hex()
    url, authority = f"https://127.0.0.1:{port}", trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "tokens.csv").write_text(f"{token},tests,tests,system:masters\n")
    kubeconfig = {
        "clusters": [{"name": "own", "cluster": {"server": url, "certificate-authority": "ca.pem"}}],
        "users": [{"name": "own", "user": {"token": token}}],
        "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
        "current-context": "own",
    }
    (folder / "kubeconfig").write_text(json.dumps({"apiVersion": "v1", "kind": "Config"} | kubeconfig))
    with ExitStack() as stack:

        def run(name, **flags):
            command = [conda_program(name, "kubernetes", f"{name} is missing: run `make chart`")]
            command += [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
            stack.callback((process := Process(command, folder / f"{name}.log", cwd=folder)).kill)
            return process

        run("etcd", listen_client_urls=store, advertise_client_urls=store, listen_peer_urls=f"http://127.0.0.1:{peers}")
        server = run(
            "kube-apiserver",
            etcd_servers=store,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            secure_port=port,
            tls_cert_file="server.pem",
            tls_private_key_file="server.pem",
            token_auth_file="tokens.csv",
            authorization_mode="RBAC",
            service_account_issuer=url,
            service_account_key_file="server.pem",
            service_account_signing_key_file="server.pem",
            service_cluster_ip_range="192.0.2.0/24",
        )
        trust, headers = ssl.create_default_context(cafile=folder / "ca.pem"), {"Authorization": f"Bearer {token}"}
        client = stack.enter_context(httpx.Client(base_url=url, verify=trust, headers=headers, timeout=60))

        def ready():
            assert server.popen.poll() is None, server.output()
            return client.get("/readyz").is_success

        eventually(ready, "the API server")
        controllers = "statefulset-controller,serviceaccount-controller"
        run(
            "kube-controller-manager",
            kubeconfig="kubeconfig",
            controllers=controllers,
            secure_port=0,
            leader_elect=False,
        )
        yield client


def restricted_namespace(api, name):
    api.post("/api/v1/namespaces", json={"metadata": {"name": name, "labels": RESTRICTED}}).raise_for_status()
    eventually(lambda: api.get(f"/api/v1/namespaces/{name}/serviceaccounts/default").is_success, "its account")
    return name


def install(folder, namespace, values):
    result = helm(folder, "upgrade", "--install", "perfward", CHART, "--namespace", namespace, values=values)
    assert result.returncode == 0, result.stderr
    assert "warning" not in result.stderr.lower()
    return result.stdout


def listed(api, namespace, kind):
    return {one["metadata"]["name"]: one for one in api.get(f"/api/v1/namespaces/{namespace}/{kind}").json()["items"]}


def test_one_replica_gets_a_pod_and_a_volume_and_an_upgrade_replaces_the_pod(api, folder):
    namespace = restricted_namespace(api, "single")
    install(folder, namespace, FIRST_START)
    (first,) = eventually(lambda: listed(api, namespace, "pods"), "a pod").values()
    assert list(listed(api, namespace, "persistentvolumeclaims")) == ["home-perfward-0"]
    assert len([name for name in listed(api, namespace, "configmaps") if "dashboard" in name]) == 3

    install(folder, namespace, FIRST_START | {"config": {"log": {"level": "debug"}}})  # the first never became ready
    uid = first["metadata"]["uid"]
    eventually(lambda: {pod["metadata"]["uid"] for pod in listed(api, namespace, "pods").values()} - {uid}, "a new pod")


def test_kafka_workers_get_pods_and_no_volumes(api, folder):
    namespace = restricted_namespace(api, "workers")
    install(folder, namespace, FIRST_START | ON_KAFKA)
    eventually(lambda: list(listed(api, namespace, "pods")) == [f"perfward-{i}" for i in range(3)], "three pods")
    assert listed(api, namespace, "persistentvolumeclaims") == {}


def test_the_level_is_enforced(api, folder):
    pods = f"/api/v1/namespaces/{restricted_namespace(api, 'root')}/pods"
    workers = rendered(folder, FIRST_START | ON_KAFKA | {"podSecurityContext": {"runAsNonRoot": False}})
    answer = api.post(
        pods, json={"metadata": {"name": "a"}, "spec": workers["StatefulSet", "perfward"]["spec"]["template"]["spec"]}
    )
    assert (answer.status_code, "violates PodSecurity" in answer.text) == (403, True)


@pytest.mark.skipif("OPERATOR_CRDS" not in os.environ, reason="set OPERATOR_CRDS to check the Operator's objects")
def test_the_operators_definitions_accept_its_objects(api, folder):
    namespace, kinds = restricted_namespace(api, "operated"), ("servicemonitors", "prometheusrules")
    for kind in kinds:
        definition = yaml.safe_load(Path(os.environ["OPERATOR_CRDS"], f"monitoring.coreos.com_{kind}.yaml").read_text())
        api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=definition).raise_for_status()
    eventually(lambda: all(f'"{kind}"' in api.get(MONITORING).text for kind in kinds), "the definitions")
    eventually(lambda: "monitoring.coreos.com" in api.get("/apis").text, "their group")
    assert "only if your Prometheus selects" in install(folder, namespace, FIRST_START)
    expected = rendered(folder, FIRST_START | OPERATOR)
    for kind in kinds:  # the server would prune an unknown field
        stored = api.get(f"{MONITORING}/namespaces/{namespace}/{kind}/perfward").json()
        assert stored["spec"] == expected[stored["kind"], "perfward"]["spec"]
    wrong = FIRST_START | {"serviceMonitor": {"endpoint": {"interval": "often"}}}
    assert "interval" in helm(folder, "upgrade", "perfward", CHART, "--namespace", namespace, values=wrong).stderr


def test_the_monitor_and_the_rules_get_the_labels_that_the_clusters_prometheus_selects(api, folder):
    kinds = {"servicemonitors": "ServiceMonitor", "prometheusrules": "PrometheusRule", "prometheuses": "Prometheus"}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for plural, kind in kinds.items():  # unless the Operator's own are there
        spec = {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"plural": plural, "kind": kind}}
        spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
        definition = {"metadata": {"name": f"{plural}.monitoring.coreos.com"}, "spec": spec}
        assert api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=definition).status_code in (
            201,
            409,
        )
    eventually(lambda: all(f'"{plural}"' in api.get(MONITORING).text for plural in kinds), "the definitions")
    eventually(lambda: "monitoring.coreos.com" in api.get("/apis").text, "their group")
    selectors = {
        "serviceMonitorSelector": {"matchLabels": {"release": "stack"}},
        "ruleSelector": {"matchLabels": {"role": "alerts"}},
    }
    for name, spec in (("stack", selectors), ("all", {"serviceMonitorSelector": {}})):
        prometheus = {
            "apiVersion": "monitoring.coreos.com/v1",
            "kind": "Prometheus",
            "metadata": {"name": name},
            "spec": spec,
        }
        api.post(f"{MONITORING}/namespaces/default/prometheuses", json=prometheus).raise_for_status()
    namespace = restricted_namespace(api, "selected")

    def labels(plural):
        found = api.get(f"{MONITORING}/namespaces/{namespace}/{plural}/perfward").json()["metadata"]["labels"]
        return {name: value for name, value in found.items() if "/" not in name}

    install(folder, namespace, FIRST_START)
    assert (labels("servicemonitors"), labels("prometheusrules")) == ({"release": "stack"}, {"role": "alerts"})
    install(folder, namespace, FIRST_START | {"serviceMonitor": {"labels": {"team": "a"}}})
    assert labels("servicemonitors") == {"team": "a"}
