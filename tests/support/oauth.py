"""A token endpoint on loopback. Its tokens are the unsigned JWTs that Kafka's own validator takes."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus

SECRET = "s3cret+with:signs%"


def _part(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")


JWT_START = _part({"alg": "none"})


def jwt(seconds, scope="kafka"):
    return f"{JWT_START}.{_part({'sub': 'perfward', 'scope': scope, 'exp': round(time.time() + seconds, 3)})}."


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        basic = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        self.server.asked.append(form)
        status, body = self.server.answer or self._answer(form, list(map(unquote_plus, basic.split(":"))))
        self.send_response(status)
        self.send_header("Location", self.server.url)
        self.end_headers()
        self.wfile.write(body.encode() if isinstance(body, str) else json.dumps(body).encode())

    def _answer(self, form, client):
        if client != ["perfward", SECRET] or form["grant_type"] != "client_credentials":
            return 401, {"error": "invalid_client", "error_description": f"not {client}"}
        return 200, {"access_token": jwt(self.server.seconds, form.get("scope", "")), "expires_in": self.server.seconds}

    def log_message(self, *_):
        pass


class TokenEndpoint(ThreadingHTTPServer):
    """It also keeps a token fresh in `file`, as a sidecar does. Set `answer` to a status and a body to make it fail."""

    def __init__(self, folder, seconds=600, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}/token"
        self.seconds, self.file, self.answer, self.asked = seconds, folder / "fresh-token", None, []
        (secret := folder / "client-secret").write_text(SECRET + "\n")
        client = {"client_id": "perfward", "client_secret_file": str(secret), "scope": "kafka"}
        self.sasl = {"mechanism": "OAUTHBEARER", "token_url": self.url, **client}

    def service_actions(self):
        if self.answer is None:
            (new := self.file.with_suffix(".new")).write_text(jwt(self.seconds) + "\n")
            new.replace(self.file)

    def __enter__(self):
        self.service_actions()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
