"""TLS, mutual TLS, SASL and ACLs against a real broker, and what `doctor` says when they are wrong."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
from confluent_kafka.admin import AclBinding, AclOperation, AclPermissionType, ResourcePatternType, ResourceType
from cryptography.hazmat.primitives import serialization

from perfward.backends.kafka.clients import Connection
from perfward.backends.kafka.tail import TopicSink
from perfward.config.file import read_config
from tests.support.kafka import Broker, Deployment
from tests.support.oauth import JWT_START, SECRET, TokenEndpoint, jwt
from tests.support.processes import HTTP, eventually, free_port, perfward
from tests.support.reconfiguring import steps
from tests.support.simulated import fleet_lines, replayed

PASSWORD = "c0rrect-horse"
KEY_PASSWORD = "battery-staple"
TLS = {"ca_file": "ca.pem"}
MUTUAL = TLS | {"cert_file": "client.pem", "key_file": "client.key", "key_password_file": "key-password"}


def sasl(mechanism="SCRAM-SHA-512", password="password"):
    return {"mechanism": mechanism, "username": "perfward", "password_file": password}


def token_in(file):
    return {"mechanism": "OAUTHBEARER", "token_file": str(file)}


def pkcs8(certificate, encryption):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("secure"), trustme.CA()
    server, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("client", common_name="perfward")
    for name, content in {
        "ca.pem": authority.cert_pem.bytes(),
        "other-ca.pem": trustme.CA().cert_pem.bytes(),
        "server.pem": pkcs8(server, serialization.NoEncryption()) + server.cert_chain_pems[0].bytes(),
        "client.pem": client.cert_chain_pems[0].bytes(),
        "client.key": pkcs8(client, serialization.BestAvailableEncryption(KEY_PASSWORD.encode())),
        "key-password": KEY_PASSWORD.encode(),
        "password": PASSWORD.encode() + b"\n",
        "wrong": b"wr0ng-password",
        "wrong-token": jwt(3600, scope="other").encode(),
    }.items():
        (folder / name).write_bytes(content)
    module = "org.apache.kafka.common.security"
    plain = f'{module}.plain.PlainLoginModule required user_perfward="{PASSWORD}";'
    claims = 'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka"'
    bearer = f"{module}.oauthbearer.OAuthBearerLoginModule required {claims};"
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "ssl.principal.mapping.rules": "RULE:^.*CN=([^,]*).*$/$1/,DEFAULT",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl.oauthbearer.sasl.jaas.config": bearer,
        "listener.name.sasl.oauthbearer.connections.max.reauth.ms": 3_600_000,  # so a connection ends with its token
        "listener.name.sasl.plain.sasl.jaas.config": plain,
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{module}.scram.ScramLoginModule required;",
        "listener.name.open.sasl.enabled.mechanisms": "SCRAM-SHA-256",
        "listener.name.open.scram-sha-256.sasl.jaas.config": f"{module}.scram.ScramLoginModule required;",
    }
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=perfward,password={PASSWORD}]" for bits in (256, 512)]
    listeners = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL", "OPEN": "SASL_PLAINTEXT"}
    with Broker(folder, listeners=listeners, settings=settings, format_options=users) as broker:
        yield broker


def deploy(secure, bundle, listener, without=None, **security):
    """With the ACLs that docs/kafka.md lists, and no others."""
    address = secure.addresses[0].get(listener) or f"127.0.0.1:{free_port()}"
    site = Deployment(secure, secure.folder, bundle, brokers=[address], **security)
    needs = {
        "windows": ("READ", "WRITE"),
        "verdicts": ("WRITE",),
        "rejected": ("WRITE",),
        "state": ("READ", "WRITE", "DESCRIBE_CONFIGS"),
        "actions": ("READ", "WRITE", "DESCRIBE_CONFIGS"),
    }
    grants = {(kind, op): (ResourceType.TOPIC, site.topics[kind], "LITERAL") for kind in needs for op in needs[kind]}
    grants["group", "READ"] = ResourceType.GROUP, site.name, "LITERAL"
    grants["transactions", "WRITE"] = ResourceType.TRANSACTIONAL_ID, site.topics["state"] + "-", "PREFIXED"
    bindings = [
        AclBinding(
            kind,
            name,
            ResourcePatternType[pattern],
            "User:perfward",
            "*",
            AclOperation[key[1]],
            AclPermissionType.ALLOW,
        )
        for key, (kind, name, pattern) in grants.items()
        if key != without
    ]
    for future in secure.admin.create_acls(bindings).values():
        future.result()
    for kind, topic in site.topics.items():
        policy = "compact" if kind in ("state", "actions") else "delete"
        secure.create(topic, 1 if kind == "actions" else 2, cleanup_policy=policy)
    return site


@pytest.mark.parametrize(
    ("listener", "security"),
    [
        ("TLS", {"tls": TLS}),
        ("MUTUAL", {"tls": MUTUAL}),
        ("SASL", {"tls": TLS, "sasl": sasl("PLAIN")}),
        ("SASL", {"tls": TLS, "sasl": sasl("SCRAM-SHA-512")}),
        ("OPEN", {"sasl": sasl("SCRAM-SHA-256")}),
    ],
    ids=["TLS", "mutual TLS", "PLAIN", "SCRAM-SHA-512", "SCRAM-SHA-256"],
)
def test_the_daemon_works_and_logs_no_secret(secure, bundle, start, tmp_path, monkeypatch, listener, security):
    monkeypatch.setenv("PERFWARD_LOG__LEVEL", "debug")
    site, lines = deploy(secure, bundle, listener, **security), fleet_lines(4, 20)
    daemon = start("--config", site.config).ready()
    examined = perfward("doctor", "--config", site.config)
    assert examined.returncode == 0, examined.stdout
    site.send(lines)
    assert "there is no service" in perfward("correct", "forget", "nobody", "--config", site.config).stderr
    site.assert_verdicts(replayed(bundle, lines, tmp_path))
    assert json.loads(site.reader("rejected").wait(1)[0])["reason_code"] == "unknown_service"
    assert daemon.metric("perfward_commit_failures_total") == {None: 0}
    assert daemon.stop() == 0
    assert not any(secret in daemon.output() + examined.stdout + examined.stderr for secret in (PASSWORD, KEY_PASSWORD))


def test_every_client_takes_a_token_and_the_workers_outlive_it(secure, bundle, start, tmp_path, monkeypatch):
    """One worker asks the endpoint, and the other reads the file. The commands run meanwhile, to save time."""
    monkeypatch.setenv("PERFWARD_LOG__LEVEL", "debug")
    life, lines, backup, said = 8, fleet_lines(4, 20), tmp_path / "backup", []

    def succeeds(*arguments):
        result = perfward(*arguments)
        said.append(result.stdout + result.stderr)
        assert result.returncode == 0, said[-1]
        return result.stdout

    def copy_state():
        succeeds("state", "export", "--config", site.config, "--out", backup)
        succeeds("state", "import", backup, "--config", spare.config, "--force")

    def collect(some):
        sink.send([(json.loads(line)["service"], line) for line in some])

    with TokenEndpoint(tmp_path, life) as endpoint, ThreadPoolExecutor() as pool:
        oauth = endpoint.sasl | {"extensions": {"logicalCluster": "lkc-1", "identityPoolId": "pool-1"}}
        site, spare = (
            deploy(secure, bundle, "SASL", tls=TLS, sasl=oauth, session_timeout_seconds=10) for _ in range(2)
        )
        hook = {"webhook": f"http://127.0.0.1:{free_port()}/", "allow": {"cache": ["off"]}}  # so that there is a trail
        settings = json.loads(site.config.read_text())
        settings["reconfiguration"] = {"services": [{"name": "shop-0", "mode": "recommend", "controls": [hook]}]}
        site.config.write_text(json.dumps(settings))
        settings["kafka"]["sasl"] = token_in(endpoint.file)
        (with_file := site.config.with_suffix(".file.yaml")).write_text(json.dumps(settings))
        workers = [start("--config", config) for config in (site.config, with_file)]
        examined, copied = pool.submit(succeeds, "doctor", "--config", site.config), pool.submit(copy_state)
        sink = TopicSink(Connection(read_config(site.config, {}, {}).kafka))
        collect(lines[:40])
        assert len(sink.latest()) == 4
        eventually(lambda: all(worker.ready().metric("perfward_lag_messages") for worker in workers), "a share each")
        expired = time.time() + life  # by then, every token with which a client began has expired
        assert "there is no service" in perfward("correct", "forget", "nobody", "--config", with_file).stderr
        time.sleep(max(expired - time.time(), 0))

        collect(lines[40:])
        stop = {"kind": "stop", "id": "stop"}
        assert HTTP.post(f"{workers[0].url}/api/v1/actions", json=stop, timeout=60).is_success
        site.assert_verdicts(replayed(bundle, lines, tmp_path))
        for worker in workers:
            eventually(lambda own=worker: steps(own) == ["stopped"], "the trail")
            eventually(lambda own=worker: len(own.get("/api/v1/services").text.splitlines()) == 4, "the whole fleet")
            assert worker.metric("perfward_commit_failures_total") == {None: 0}
        assert examined.result().startswith("ok     can get a token\n")
        copied.result()
        assert list(pool.map(lambda worker: worker.stop(), workers)) == [0, 0]
    assert not any(secret in text for text in (*said, *(w.output() for w in workers)) for secret in (SECRET, JWT_START))


@pytest.mark.parametrize(
    ("listener", "security", "explanation"),
    [
        ("nothing", {}, "nothing is listening"),
        ("TLS", {}, "set kafka.tls"),
        ("PLAINTEXT", {"tls": TLS}, "check that this port uses TLS"),
        ("TLS", {"tls": {"ca_file": "other-ca.pem"}}, "is not trusted"),
        ("MUTUAL", {"tls": TLS}, "client certificate"),
        ("SASL", {"tls": TLS}, "kafka.sasl"),
        ("TLS", {"tls": TLS, "sasl": sasl()}, "does not use SASL"),
        ("SASL", {"tls": TLS, "sasl": sasl(password="wrong")}, "refused the user perfward"),
        ("SASL", {"tls": TLS, "sasl": sasl("SCRAM-SHA-256")}, "does not offer that SASL mechanism"),
        ("SASL", {"tls": TLS, "sasl": token_in("wrong-token")}, "refused the token"),
    ],
)
def test_doctor_says_why_it_cannot_connect(secure, bundle, listener, security, explanation):
    result = perfward("doctor", "--config", deploy(secure, bundle, listener, **security).config)
    assert result.returncode == 1
    assert explanation in result.stdout
    assert "wr0ng" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("without", "explanation"),
    [
        (("windows", "READ"), "Read on the topic {windows}"),
        (("state", "WRITE"), "Write on the topic {state}"),
        (("state", "DESCRIBE_CONFIGS"), "DescribeConfigs on the topic {state}"),
        (("verdicts", "WRITE"), "on the topic {verdicts}"),
        (("group", "READ"), "Read on the group"),
        (("transactions", "WRITE"), "Write on transactional ids that start with {state}-"),
    ],
)
def test_doctor_names_a_missing_acl_and_the_daemon_will_not_run_without_it(secure, bundle, start, without, explanation):
    site = deploy(secure, bundle, "SASL", without, tls=TLS, sasl=sasl())
    daemon = start("--config", site.config)
    result = perfward("doctor", "--config", site.config)
    (failure,) = [line for line in result.stdout.splitlines() if line.startswith("FAILED")]
    assert explanation.format(**site.topics) in failure
    eventually(lambda: daemon.popen.poll() == 1, "the daemon to give up", 40)
    assert "denies access" in daemon.output()
