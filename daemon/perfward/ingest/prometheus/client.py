"""Prometheus's query API, with retries. Times are milliseconds."""

from __future__ import annotations

import logging
import re
import ssl
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Generic, TypeVar

import httpx
import msgspec

from perfward import __version__
from perfward.config.certificates import trust
from perfward.config.collect import Collect
from perfward.config.file import read_secret
from perfward.errors import InputError, OperationError, quoted

log = logging.getLogger(__name__)

T = TypeVar("T")
Fields = Mapping[str, str | Sequence[str]]

MAX_BYTES = 2**27  # of one answer
PAUSES = (0.5, 1.0, 2.0)  # seconds between attempts
LONGEST_PAUSE = 30.0

_REMARKS = ("PromQL info", "PromQL warning")  # about the query; any other warning is about missing data
_TOO_MUCH = re.compile(
    "too many samples|exceeded maximum resolution|timed out|exceeds the limit|exceeded the max"
    "|cannot select more than|timeout exceeded|exceeds -search"  # VictoriaMetrics
    r"|the query (hit|exceeded) the|exceeded the aggregated chunks size limit|err-mimir-max-"  # Cortex and Mimir
    r"|exceeded (chunks|series|bytes) limit|limit \d+ violated"  # Thanos
)


class NativeHistogram(msgspec.Struct, gc=False):
    count: str
    sum: str
    buckets: list[tuple[int, str, str, str]] = []  # which ends are closed, the lower and upper bound, and the count


class Series(msgspec.Struct, gc=False):
    metric: dict[str, str] = {}
    values: list[tuple[float, str]] = []  # epoch seconds, and the value
    value: tuple[float, str] | None = None  # of an instant query
    histograms: list[tuple[float, NativeHistogram]] = []


class _Result(msgspec.Struct):
    result: list[Series] = []


class _Answer(msgspec.Struct, Generic[T], rename="camel"):
    status: str
    data: T | None = None
    error: str = ""
    warnings: list[str] | None = None
    is_partial: bool = False  # VictoriaMetrics


class _RetryableError(OperationError):
    """Another attempt may work."""

    pause = 0.0


class TooMuchError(OperationError):
    """A shorter range may work."""


class Client:
    def __init__(self, settings: Collect) -> None:
        self._settings = settings
        self.url = (settings.url if "://" in settings.url else f"http://{settings.url}").rstrip("/")
        secure = self.url.lower().startswith("https:")  # loading the roots of trust takes longer than most queries
        self._http = httpx.Client(
            base_url=f"{self.url.removesuffix('/api/v1')}/api/v1",
            headers={"User-Agent": f"perfward/{__version__}", **settings.headers},
            verify=trust(settings.tls) if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            timeout=httpx.Timeout(settings.timeout_seconds, connect=min(settings.timeout_seconds, 10)),
        )

    def close(self) -> None:
        self._http.close()

    def now(self) -> int:
        """By the server's clock, which is the one that stamps the samples."""
        for series in self._ask("POST", "query", {"query": "vector(time())"}, _Result).result:
            if series.value:
                return round(1000 * float(series.value[1]))
        raise self._not_prometheus()

    def names(self, path: str, first: int, last: int, selectors: Sequence[str] = ()) -> list[str]:
        """With `selectors`, only those of series that match any."""
        return self._ask(
            "GET", path, {"start": _seconds(first), "end": _seconds(last), "match[]": selectors}, list[str]
        )

    def between(self, query: str, first: int, last: int, step: int) -> list[Series]:
        """The query at `first` and every `step` up to `last`. A range that the server refuses is halved."""
        span = {"start": _seconds(first), "end": _seconds(last), "step": f"{step}ms"}
        # The server gives up first, and says why. VictoriaMetrics moves the times of answers that it may cache.
        span |= {"timeout": f"{round(900 * self._settings.timeout_seconds)}ms", "nocache": "1"}
        try:
            return self._ask("POST", "query_range", {"query": query, **span}, _Result).result
        except TooMuchError:
            if (points := (last - first) // step + 1) == 1:
                raise
        middle = first + points // 2 * step
        return self.between(query, first, middle - step, step) + self.between(query, middle, last, step)

    def _ask(self, method: str, path: str, fields: Fields, kind: type[T]) -> T:
        for pause in PAUSES:
            try:
                return self._attempt(method, path, fields, kind)
            except _RetryableError as error:
                log.debug("trying again", extra={"reason": str(error)})
                time.sleep(min(max(pause, error.pause), LONGEST_PAUSE))
        return self._attempt(method, path, fields, kind)

    def _attempt(self, method: str, path: str, fields: Fields, kind: type[T]) -> T:
        response, body = self._exchange(method, path, fields)
        try:
            answer = msgspec.json.decode(body, type=_Answer[kind])  # type: ignore[valid-type]
        except msgspec.DecodeError:
            answer = None
        if not response.is_success or answer is None or answer.data is None:
            problem = answer.error if answer else "" if b"<" in body else body[:300].decode(errors="replace")
            raise self._error_for(response, " ".join(problem.split()), str(fields.get("query", path)))
        for warning in answer.warnings or ["some of its storage did not answer"] * answer.is_partial:
            if not (warning.startswith(_REMARKS) or self._settings.ignore_warnings):
                raise _RetryableError(
                    f"{self.url} gave a partial answer ({quoted(warning, 200)}), which would look like lost "
                    "traffic; fix that, or set collect.ignore_warnings if no service's data is missing"
                )
            _log_once(warning)
        data: T = answer.data
        return data

    def _exchange(self, method: str, path: str, fields: Fields) -> tuple[httpx.Response, bytes]:
        basic, password = self._settings.basic_auth, secret(self._settings)  # read each time, since tokens are rotated
        try:
            with self._http.stream(
                method,
                path,
                params=fields if method == "GET" else None,
                data=None if method == "GET" else fields,
                auth=(basic.username, password) if basic and password else None,
                headers={"Authorization": f"Bearer {password}"} if password and not basic else None,
            ) as response:
                body = bytearray()
                for piece in response.iter_bytes():
                    body += piece
                    if len(body) > MAX_BYTES:
                        raise TooMuchError(f"{self.url} answers with over {MAX_BYTES >> 20} MiB; sum by the service")
                return response, bytes(body)
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise OperationError(
                    f"the certificate of {self.url} is not trusted, or is for another host name; "
                    "set collect.tls.ca_file to its authority, and use the name in the certificate"
                ) from None
            if "SSL" in str(error):
                remedy = "check that it uses TLS, and whether it needs collect.tls.cert_file"
            elif isinstance(error, httpx.ReadTimeout):
                remedy = "raise collect.timeout_seconds"
            else:
                remedy = "check the address, and that it runs"
            raise _RetryableError(f"no Prometheus answers at {self.url} ({error}); {remedy}") from None

    def _error_for(self, response: httpx.Response, problem: str, query: str) -> Exception:
        status = response.status_code
        if status in (401, 403):  # the answer is not quoted, since it may repeat the credentials
            return OperationError(
                f"{self.url} refuses access ({status}); check collect.bearer_token_file or collect.basic_auth, "
                "and any tenant in collect.headers"
            )
        said = f"{self.url} answers {status}{f' ({problem})' if problem else ''}"
        if _TOO_MUCH.search(problem) and status not in (502, 504):
            return TooMuchError(f"{said}; narrow the query {quoted(query, 200)}, or raise the server's limit")
        if status in (408, 429) or status >= 500:
            error, wait = (
                _RetryableError(f"{said}; try again when it has recovered"),
                response.headers.get("Retry-After"),
            )
            error.pause = float(wait) if wait and wait.isdecimal() else 0.0
            return error
        if "HTTPS" in problem:
            return OperationError(f"{self.url} uses TLS; start the address with https://")
        if status in (400, 422) and problem:
            return InputError(f"{said}; correct the query {quoted(query, 300)}")
        if response.is_redirect:
            target = quoted(response.headers.get("Location", "").partition("?")[0], 200)
            return OperationError(f"{self.url} redirects to {target}; give the address that serves /api/v1/query")
        return self._not_prometheus()

    def _not_prometheus(self) -> OperationError:
        return OperationError(f"what answers at {self.url} is not Prometheus; give the address before /api/v1/query")


def secret(settings: Collect) -> str | None:
    """The password or the token, as its file has it now."""
    if settings.basic_auth:
        return read_secret(settings.basic_auth.password_file)
    if settings.bearer_token_file is None:
        return None
    token = read_secret(settings.bearer_token_file).strip()
    if not (token and token.isascii() and token.isprintable()):
        raise InputError("must hold the token alone, on one line").at(settings.bearer_token_file)
    return token


@lru_cache(maxsize=100)
def _log_once(warning: str) -> None:
    log.log(logging.DEBUG if warning.startswith("PromQL info") else logging.WARNING, "Prometheus warns: %s", warning)


def _seconds(time: int) -> str:
    return f"{time / 1000:.3f}"
