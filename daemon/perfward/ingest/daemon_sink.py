"""Send windows to a daemon that has no broker. Its metrics say where the collector left off."""

from __future__ import annotations

import logging
import ssl
from collections.abc import Sequence

import httpx
from prometheus_client.parser import text_string_to_metric_families

from perfward.config.certificates import trust
from perfward.config.file import read_secret
from perfward.config.schema import Web, host_and_port
from perfward.config.section import Tls
from perfward.errors import InputError, OperationError

log = logging.getLogger(__name__)

LAST = "perfward_last_window_timestamp_seconds"
MAX_BODY = 2**24


class DaemonSink:
    def __init__(self, url: str | None, web: Web) -> None:
        """With no `url`, the daemon is where `web` says that it listens."""
        host, port = host_and_port(web.listen_address)
        host = "localhost" if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        url = url or f"http{'s' if web.cert_file else ''}://{host}:{port}"
        if "@" in url:
            raise InputError("--url must not hold a password; name the daemon's token in web.token_file")
        self.url, context = (url if "://" in url else f"http://{url}").rstrip("/"), trust(Tls(ca_file=web.cert_file))
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the daemon's own certificate is enough
        token = read_secret(web.token_file).strip() if web.token_file else None
        if token and not token.isprintable():
            raise InputError("must hold the token alone, on one line").at(web.token_file)
        headers = {b"Authorization": f"Bearer {token}".encode()} if token else {}
        try:
            self._http = httpx.Client(base_url=self.url, headers=headers, verify=context, timeout=120)
        except httpx.InvalidURL:
            raise InputError("--url is not an address like http://127.0.0.1:9464") from None

    def share(self) -> object | None:
        return "all"

    def wants(self, service: str) -> bool:
        return True

    def latest(self) -> dict[str, int]:
        self._ask("GET", "/-/ready")  # until then its state is not restored
        lines = [line for line in self._ask("GET", "/metrics").text.split("\n") if line.startswith(LAST)]
        samples = (sample for family in text_string_to_metric_families("\n".join(lines)) for sample in family.samples)
        return {sample.labels["service"]: round(1000 * sample.value) for sample in samples}

    def send(self, messages: Sequence[tuple[str, bytes]]) -> None:
        body = b"\n".join(message for _, message in messages)
        if len(body) > MAX_BODY and (half := len(messages) // 2):
            self.send(messages[:half])
            self.send(messages[half:])
        elif errors := self._ask("POST", "/api/v1/windows", body).json()["errors"]:
            log.warning(
                "the daemon refused windows", extra={"service": errors[0]["service"], "reason": errors[0]["reason"]}
            )

    def _ask(self, method: str, path: str, body: bytes | None = None) -> httpx.Response:
        try:
            response = self._http.request(method, path, content=body)
        except httpx.HTTPError as error:
            raise OperationError(
                f"no daemon answers at {self.url} ({error}); start it, or pass --url or --kafka"
            ) from None
        if not response.is_success and response.status_code != 422:  # windows that are refused have arrived too
            raise OperationError(f"{self.url} answers {response.status_code} ({response.text[:200].strip()})")
        return response
