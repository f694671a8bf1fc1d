"""Where OAUTHBEARER's tokens come from, when they are renewed, and what is said when there is none."""

import asyncio
import json
import ssl
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import trustme
from aiokafka.errors import KafkaConnectionError

from perfward.backends.kafka import tokens as module
from perfward.backends.kafka.errors import UnreachableError
from perfward.backends.kafka.tokens import Tokens
from perfward.config.schema import Sasl
from tests.support.in_process import run
from tests.support.oauth import JWT_START, SECRET, TokenEndpoint, jwt
from tests.support.processes import eventually, free_port


@pytest.fixture
def endpoint(tmp_path):
    with TokenEndpoint(tmp_path) as running:
        yield running


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.time(), time=lambda: clock.now)
    monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def command(tmp_path):
    def with_sasl(name, sasl):
        (tmp_path / "c.yaml").write_text(json.dumps({"kafka": {"brokers": [f"127.0.0.1:{free_port()}"], "sasl": sasl}}))
        result = run(name, "--config", tmp_path / "c.yaml")
        assert not any(secret in result.stdout + result.stderr for secret in (SECRET, JWT_START, "wr0ng"))
        return result

    return with_sasl


def test_both_clients_share_a_token_that_is_renewed_at_half_its_life(endpoint, clock):
    tokens = Tokens(Sasl(**endpoint.sasl, extensions={"logicalCluster": "lkc-1"}))
    first = tokens.get()
    clock.now += 299
    assert asyncio.run(tokens.token()) == first
    assert tokens.for_librdkafka("") == (first, pytest.approx(clock.now + 1), "perfward", {"logicalCluster": "lkc-1"})
    assert endpoint.asked == [{"grant_type": "client_credentials", "scope": "kafka"}]
    clock.now += 2
    eventually(lambda: tokens.for_librdkafka("")[0] != first, "a new token", 10)
    assert len(endpoint.asked) == 2
    assert JWT_START not in repr(tokens)


def test_a_token_outlasts_an_outage_until_it_expires_and_the_endpoint_is_not_flooded(endpoint, clock, caplog):
    tokens = Tokens(Sasl(**endpoint.sasl))
    first, endpoint.answer = tokens.get(), (503, "")
    clock.now += 599
    assert tokens.get() == first
    eventually(lambda: "cannot renew the token" in caplog.text, "a warning", 10)
    clock.now += 2
    for _ in range(5):
        with pytest.raises(KafkaConnectionError, match="HTTP 503"):
            asyncio.run(tokens.token())
    assert tokens.for_librdkafka("")[1] > clock.now  # or librdkafka would not ask again for ten seconds
    assert len(endpoint.asked) <= 3
    endpoint.answer = None
    clock.now += module.LONGEST_PAUSE_SECONDS
    assert tokens.get() != first


def test_a_replaced_secret_is_used_with_no_restart(endpoint, clock):
    (secret := Path(endpoint.sasl["client_secret_file"])).write_text("wr0ng")
    tokens = Tokens(Sasl(**endpoint.sasl))
    with pytest.raises(UnreachableError, match="refused the client perfward"):
        tokens.get()
    secret.write_text(SECRET)
    clock.now += 1
    assert tokens.get().startswith(JWT_START)


@pytest.mark.parametrize("token", ["opaque", "a.b.c", jwt(86_400)], ids=["opaque", "with dots", "JWT"])
def test_a_file_is_read_again_long_before_its_token_expires(tmp_path, clock, token):
    (file := tmp_path / "token").write_text(f"{token}\n")
    tokens = Tokens(Sasl(mechanism="OAUTHBEARER", token_file=str(file)))
    assert tokens.get() == token
    file.write_text("next")
    clock.now += module.FILE_SECONDS
    eventually(lambda: tokens.get() == "next", "the new token", 10)


@pytest.mark.parametrize(
    ("answer", "renewal"),
    [
        ({"access_token": "opaque", "expires_in": "3598"}, 1799),
        ({"access_token": jwt(-600), "expires_in": 100}, 50),  # this machine's clock is ahead
        ({"access_token": "opaque"}, 30),
    ],
)
def test_the_endpoint_says_how_long_a_token_lives(endpoint, clock, answer, renewal):
    endpoint.answer, tokens = (200, answer), Tokens(Sasl(**endpoint.sasl))
    assert tokens.get() == answer["access_token"]
    assert tokens.for_librdkafka("")[1] - clock.now == pytest.approx(renewal)


def test_plain_http_does_not_go_through_a_proxy(endpoint, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "other.invalid")
    assert Tokens(Sasl(**endpoint.sasl)).get().startswith(JWT_START)


def test_the_certificate_of_the_endpoint_is_verified(tmp_path, command, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with TokenEndpoint(tmp_path, tls=context) as endpoint:
        assert "set kafka.sasl.token_ca_file" in command("doctor", endpoint.sasl).stdout
        assert endpoint.asked == []
        assert Tokens(Sasl(**endpoint.sasl, token_ca_file=str(tmp_path / "ca.pem"))).get().startswith(JWT_START)


@pytest.mark.parametrize(
    ("answer", "explanation"),
    [
        ((401, {"error": "invalid_client", "error_description": SECRET}), "refused the client perfward (invalid_cl"),
        ((403, {"error": SECRET}), "refused the client perfward (HTTP 403)"),
        ((400, {"error": "invalid_scope"}), "check kafka.sasl.scope"),
        ((200, "<html>"), "answers HTTP 200 with no token"),
        ((307, ""), "answers HTTP 307 with no token"),
        ((200, {"access_token": jwt(-600)}), "gives a token that expired"),
        (None, "does not answer"),
    ],
)
def test_doctor_says_why_the_endpoint_gives_no_token(endpoint, command, answer, explanation):
    endpoint.answer, url = answer, endpoint.url if answer else f"http://127.0.0.1:{free_port()}/token"
    result = command("doctor", endpoint.sasl | {"token_url": f"{url}?key=wr0ng"})
    (line,) = result.stdout.splitlines()
    assert line.startswith(f"FAILED cannot get a token: the token endpoint {url} ")
    assert (result.returncode, explanation in line, len(endpoint.asked)) == (1, True, bool(answer))


@pytest.mark.parametrize(
    ("content", "explanation"),
    [(None, "cannot be read"), ("\n", "is empty"), (jwt(-600), "expired"), (f"Bearer {jwt(600)}", "a token alone")],
    ids=["missing", "empty", "expired", "with a scheme"],
)
def test_doctor_says_why_the_file_gives_no_token(tmp_path, command, content, explanation):
    if content:
        (tmp_path / "token").write_text(content)
    result = command("doctor", {"mechanism": "OAUTHBEARER", "token_file": "token"})
    assert result.stdout.startswith(f"FAILED cannot get a token: the token file {tmp_path / 'token'}")
    assert (result.returncode, explanation in result.stdout) == (1, True)


def test_check_config_reads_the_secret_and_asks_for_no_token(endpoint, command):
    assert "(SASL_PLAINTEXT)" in command("check-config", endpoint.sasl).stdout
    assert endpoint.asked == []
    assert "gone: cannot be read" in command("check-config", endpoint.sasl | {"client_secret_file": "gone"}).stderr
