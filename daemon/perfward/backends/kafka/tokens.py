"""Tokens for SASL OAUTHBEARER, from a token endpoint or a file, for both Kafka clients.

librdkafka can ask an endpoint itself, but cannot read a file, and aiokafka can do neither.
"""

from __future__ import annotations

import asyncio
import base64
import logging
import re
import threading
import time
from contextlib import suppress
from urllib.parse import quote

import httpx
import msgspec
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from perfward.backends.kafka.errors import UnreachableError
from perfward.config.certificates import trust
from perfward.config.file import read_secret
from perfward.config.schema import Sasl
from perfward.config.section import Tls
from perfward.errors import InputError

log = logging.getLogger(__name__)

UNSTATED_SECONDS = 60.0  # the life of a token that does not state one
FILE_SECONDS = 5.0  # between two readings
LONGEST_PAUSE_SECONDS = 8.0  # after failures

_TOKEN = re.compile(r"[!-~]+")
_CREDENTIALS = "check kafka.sasl.client_id and client_secret_file"
# Nothing else of an endpoint's answer is repeated, since it may quote the request.
_REMEDIES = {
    "invalid_client": _CREDENTIALS,
    "unauthorized_client": f"{_CREDENTIALS}, and that the client may use the client credentials grant",
    "unsupported_grant_type": "allow the client credentials grant",
    "invalid_scope": "check kafka.sasl.scope",
    "invalid_request": "check kafka.sasl.token_url and scope",
}


class _Answer(msgspec.Struct):
    access_token: str = ""
    expires_in: float | None = None
    error: str = ""


class _Claims(msgspec.Struct):
    exp: float


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """One token at a time. It is renewed at half its life, in the background, and kept for as long as that fails."""

    def __init__(self, sasl: Sasl) -> None:
        self._sasl = sasl
        address = (sasl.token_url or "").partition("?")[0]
        self._origin = f"the token file {sasl.token_file}" if sasl.token_file else f"the token endpoint {address}"
        if sasl.client_secret_file:
            read_secret(sasl.client_secret_file)  # a wrong path is a mistake in the configuration
        self._trust = trust(Tls(ca_file=sasl.token_ca_file))
        self._renewing = threading.Lock()
        self._token, self._expires, self._due = "", 0.0, 0.0
        self._problem, self._pause = "", 0.0

    def get(self) -> str:
        """It waits only if there is no token that is still valid."""
        if time.time() < self._expires:
            self._renew_soon()
        else:
            self._renew()
            if self._problem:
                raise UnreachableError(self._problem)
        return self._token

    def for_librdkafka(self, _: object) -> tuple[str, float, str, dict[str, str]]:
        """Its `oauth_cb`, which a thread of each client calls whether or not the client is polled. Call `get` first.

        This neither waits nor fails: after a failure librdkafka would not ask again for ten seconds, and a new client
        would hang for as long. The expiry that it is told only sets when it asks next.
        """
        self._renew_soon()
        return self._token, max(self._due, time.time() + 1), "perfward", self.extensions()

    async def token(self) -> str:
        """For aiokafka, which asks at every connection, and tries again only after an error of its own."""
        try:
            return await asyncio.to_thread(self.get)
        except UnreachableError as error:
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return dict(self._sasl.extensions)

    def _renew_soon(self) -> None:
        if time.time() >= self._due and not self._renewing.locked():
            with suppress(RuntimeError):  # the interpreter is shutting down
                threading.Thread(target=self._renew, name="perfward-token", daemon=True).start()

    def _renew(self) -> None:
        with self._renewing:
            if time.time() < self._due:
                return
            try:
                self._take(*self._fetch())
            except (InputError, OSError, UnreachableError) as error:
                if self._token and not self._problem:
                    log.warning("cannot renew the token for Kafka", extra={"reason": str(error)})
                self._problem, self._pause = str(error), min(2 * self._pause or 1, LONGEST_PAUSE_SECONDS)
                self._due = time.time() + self._pause

    def _take(self, token: str, seconds: float | None) -> None:
        if not _TOKEN.fullmatch(token):
            raise UnreachableError(f"{self._origin} does not give a token alone, on one line and with no spaces")
        seconds = _seconds_left(token) if seconds is None else seconds
        if not seconds > 0:
            raise UnreachableError(
                f"{self._origin} gives a token that expired {abs(seconds):.0f} s ago; "
                "check what renews it, and this machine's clock"
            )
        if self._token and self._problem:
            log.info("renewed the token for Kafka")
        now, longest = time.time(), FILE_SECONDS if self._sasl.token_file else 3600
        self._token, self._problem, self._pause = token, "", 0.0
        self._expires, self._due = now + seconds, now + min(seconds / 2, longest)

    def _fetch(self) -> tuple[str, float | None]:
        """With its life in seconds, if that is given. Files are read anew, so that they can be replaced."""
        sasl = self._sasl
        if sasl.token_file:
            try:
                return read_secret(sasl.token_file).strip(), None
            except InputError as error:
                raise UnreachableError(f"the token file {error}") from None
        url, client, secret = sasl.token_url or "", sasl.client_id or "", read_secret(sasl.client_secret_file or "")
        try:
            response = httpx.post(
                url,
                data={"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {}),
                auth=(quote(client, ""), quote(secret, "")),  # RFC 6749, 2.3.1
                verify=self._trust,
                trust_env=url.startswith("https:"),  # a proxy would take plain HTTP off this machine
                timeout=10,
            )
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise UnreachableError(
                    f"the certificate of {self._origin} is not trusted, or is for another host name; "
                    "set kafka.sasl.token_ca_file to its authority, and use the name in the certificate"
                ) from None
            cause = error if isinstance(error, httpx.ConnectError) else type(error).__name__
            raise UnreachableError(
                f"{self._origin} does not answer ({cause}); check kafka.sasl.token_url, and that the server runs"
            ) from None
        answer, status = _Answer(), response.status_code
        with suppress(ValueError):
            answer = msgspec.json.decode(response.content, type=_Answer, strict=False)
        if response.is_success and answer.access_token:
            return answer.access_token, answer.expires_in
        if answer.error in _REMEDIES or status in (401, 403):
            reason = answer.error if answer.error in _REMEDIES else f"HTTP {status}"
            raise UnreachableError(
                f"{self._origin} refused the client {client} ({reason}); {_REMEDIES.get(reason, _CREDENTIALS)}"
            )
        raise UnreachableError(
            f"{self._origin} answers HTTP {status} with no token; check kafka.sasl.token_url, and the server's log"
        )


def _seconds_left(token: str) -> float:
    """By the `exp` of a JWT. Checking the token is the broker's task."""
    try:
        claims = base64.urlsafe_b64decode(token.split(".")[1] + "==")
        return msgspec.json.decode(claims, type=_Claims).exp - time.time()
    except (IndexError, ValueError):
        return UNSTATED_SECONDS
