"""Commands that talk to a running daemon over HTTP."""

from __future__ import annotations

import getpass
import json
import ssl
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import httpx
import typer

from perfward.cli.options import ConfigFile, configuration
from perfward.config.file import read_secret
from perfward.config.schema import Config, host_and_port
from perfward.errors import InputError, OperationError

Note = Annotated[str, typer.Option(help="Why, for the audit trail.")]


def operator() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return ""


@dataclass(kw_only=True)
class DaemonClient:
    """The options that say where the daemon is."""

    config: ConfigFile = None
    url: Annotated[str | None, typer.Option(help="The daemon's address. [default: http://127.0.0.1:9464]")] = None
    token_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Holds the daemon's token.")] = None

    @cached_property
    def settings(self) -> Config:
        return configuration(self.config)

    def ask(self, path: str, body: bytes | None = None) -> list[dict[str, Any]]:
        """The lines of the answer to a POST of `body`, or of every page of that to a GET."""
        web, url = self.settings.web, self.url
        host, port = host_and_port(web.listen_address)
        host = "localhost" if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        url = url or f"http{'s' if web.cert_file else ''}://{host}:{port}"
        url = url if "://" in url else f"http://{url}"
        secret = self.token_file or (web.token_file if body else web.read_token_file)
        headers = {b"Authorization": b"Bearer " + read_secret(str(secret)).strip().encode()} if secret else {}
        trust = ssl.create_default_context()
        if web.cert_file:
            trust.load_verify_locations(web.cert_file)
            trust.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        shown = url.rpartition("@")[2]
        try:
            address, earlier = httpx.URL(url.rstrip("/") + path), []
            while True:
                method = "POST" if body else "GET"
                response = httpx.request(method, address, content=body, headers=headers, verify=trust, timeout=60)
                lines = [json.loads(line) for line in response.content.splitlines()]
                if not response.is_success:
                    break
                earlier += lines
                if "next" not in response.links:
                    return earlier
                address = address.copy_set_param("after", response.headers["Perfward-After"])
            if response.status_code == 422:
                first = lines[0]["errors"][0]
                raise InputError(first["reason"], first.get("reason_code", "invalid"))
            raise (InputError if response.status_code in (400, 409) else OperationError)(lines[0]["error"])
        except httpx.LocalProtocolError:
            raise InputError("must hold the token alone, on one line").at(secret) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise OperationError(f"no daemon answers at {shown} ({error}); pass --url or --config") from None
        except (ValueError, LookupError, TypeError):
            raise OperationError(f"what answers at {shown} is not perfward; check --url") from None
