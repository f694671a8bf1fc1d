"""Reaching a real Prometheus: retries, credentials, TLS, and what is said when that fails."""

import json
import shutil
import ssl
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
import trustme

from perfward.errors import OperationError
from perfward.ingest.prometheus import client as client_module
from tests.support.known_series import HISTOGRAM, collect, history
from tests.support.processes import HTTP, free_port
from tests.support.prometheus import Prometheus


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("prometheus")).load(history()) as running:
        yield running


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(client_module, "PAUSES", (0, 0, 0))


@contextmanager
def gateway(target, answers):
    """Stands where a tenant's gateway would. It gives `answers` first, and then asks the real Prometheus."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.headers)
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if answers:
                status, content = answers.pop(0)
            else:
                kind = {"Content-Type": self.headers["Content-Type"]}
                real = HTTP.post(target + self.path.removeprefix("/tenant"), content=body, headers=kind)
                status, content = real.status_code, real.content
            if status:  # or else the connection is dropped
                self.send_response(status)
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as front:
        Thread(target=front.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{front.server_port}/tenant", seen
        front.shutdown()


THREADS = {"throughput": "api_threads"}


def test_passing_failures_are_tried_again_with_the_token_and_the_tenant(server, tmp_path):
    (token := tmp_path / "token").write_text("s3cret\n")
    settings = {"bearer_token_file": str(token), "headers": {"X-Scope-OrgID": "shop"}}
    with gateway(server.url, [(503, b"busy"), (None, b""), (429, b"")]) as (url, seen):
        assert len(collect(url, THREADS, 0, 12, **settings).windows) == 12
    assert [(h["Authorization"], h["X-Scope-OrgID"]) for h in seen] == [("Bearer s3cret", "shop")] * 4


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (422, "the query exceeded the aggregated chunks size limit (limit: 1000 bytes)"),
        (422, "expanding series: the query hit the max number of chunks limit"),
        (500, "proxy Series(): rpc error: code = ResourceExhausted desc = limit 1000 violated (got 1001)"),
    ],
)
def test_a_range_that_mimir_or_thanos_refuses_for_its_size_is_halved(server, status, error):
    with gateway(server.url, [(status, json.dumps({"status": "error", "error": error}).encode())]) as (url, seen):
        assert len(collect(url, THREADS, 0, 12).windows) == 12
    assert len(seen) == 3


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([(503, b"busy")] * 4, r"answers 503 \(busy\)"),
        ([(401, b"bad token s3cret")], r"refuses access \(401\); check collect.bearer_token_file"),
        ([(200, b"<html>Grafana</html>")], "is not Prometheus"),
        ([(200, b'{"status": "success", "isPartial": true, "data": {"result": []}}')] * 4, "partial answer"),
    ],
)
def test_a_lasting_failure_is_named(server, answers, message):
    with gateway(server.url, list(answers)) as (url, seen), pytest.raises(OperationError, match=message) as caught:
        collect(url, THREADS)
    assert len(seen) == len(answers)
    assert "s3cret" not in str(caught.value)


def test_tls_a_password_a_limit_on_samples_and_a_partial_answer(server, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := str(tmp_path / "ca.pem"))
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := str(tmp_path / "both.pem"))
    tls = {"cert_file": pem, "key_file": pem, "client_ca_file": ca, "client_auth_type": "RequireAndVerifyClientCert"}
    users = {"me": "$2b$04$s2v0VQFERcHeTeP8aqIV2ONlUKEIr1mwTvqUj985tgtMBP1iumuf2"}  # bcrypt of the password below
    (tmp_path / "web.yml").write_text(json.dumps({"tls_server_config": tls, "basic_auth_users": users}))
    (tmp_path / "password").write_text("open sesame\n")
    for block in (server.folder / "tsdb").glob("0*"):
        shutil.copytree(block, tmp_path / "tsdb" / block.name)
    context = ssl.create_default_context(cafile=ca)
    context.load_cert_chain(pem)
    config = {"remote_read": [{"url": f"http://127.0.0.1:{free_port()}/read", "read_recent": True}]}  # which is down
    flags = ["--web.config.file=web.yml", "--query.max-samples=15"]
    with Prometheus(tmp_path, config, flags, "https", verify=context, auth=("me", "open sesame")) as guarded:
        settings = {}
        for message, remedy in (
            ("is not trusted", {"tls": {"ca_file": ca}}),
            ("no Prometheus answers", {"tls": {"ca_file": ca, "cert_file": pem, "key_file": pem}}),
            ("refuses access", {"basic_auth": {"username": "me", "password_file": str(tmp_path / "password")}}),
            ("partial answer .*remote_read", {"ignore_warnings": True}),
        ):
            with pytest.raises(OperationError, match=message):
                collect(guarded.url, THREADS, **settings)
            settings |= remedy
        assert collect(guarded.url, THREADS, **settings).windows == collect(server.url, THREADS).windows
        refused = collect(guarded.url, {"preset": "requests"}, 0, 1, **settings)  # even one window is too much
        assert "too many samples" in refused.problems[f"the histogram {HISTOGRAM}"]
