"""A private WildFly on loopback, serving the application in profiles/wildfly/app.

It has its own few lines of management client, so that tests check the product against something else.
"""

import hashlib
import re
import secrets
import shutil
import subprocess
from xml.dom import minidom

import httpx

from tests.support.processes import HTTP, QUICK_JVM, ROOT, Process, eventually, free_port, program, unavailable

HOME = ROOT / ".cache/wildfly"
DATASOURCE = "subsystem=datasources/data-source=ExampleDS"
ATTRIBUTES = {
    "worker_threads": ("subsystem=io/worker=default", "task-max-threads"),
    "datasource_pool": (DATASOURCE, "max-pool-size"),
    "ejb_pool": ("subsystem=ejb3/strict-max-bean-instance-pool=slsb-strict-max-pool", "max-pool-size"),
    "statement_cache": (DATASOURCE, "prepared-statements-cache-size"),
    "http2": ("subsystem=undertow/server=default-server/http-listener=default", "enable-http2"),
}
GOOD = {"worker_threads": 32, "datasource_pool": 32, "ejb_pool": 32, "statement_cache": 32, "http2": "on"}
# The application needs none of these, and without them the server boots and reloads in half the time.
UNUSED = re.compile(
    r"jaxrs|jdr|jpa|jsf|mail|pojo|sar\b|webservices|weld|batch|microprofile|oidc|ee-security|security.manager"
)


class WildFly:
    """It starts with the five settings as WildFly ships them: mostly undefined.

    A request waits 40 ms, so throughput is near 25 times the least of the three pools and the concurrency.
    """

    user = "perfward"

    def __init__(self, folder):
        self.folder, self.base = folder, folder / "wildfly"
        self.port, self.management_port = free_port(), free_port()
        self.management_url = f"http://127.0.0.1:{self.management_port}"  # has /management, /metrics and /health
        self.app_url = f"http://127.0.0.1:{self.port}/shop/orders"
        self.password_file = folder / "wildfly-password"

    def __enter__(self):
        program("javac", "default-jdk-headless")
        if not (HOME / "jboss-modules.jar").exists():
            unavailable("WildFly is missing: make servers")
        shutil.copytree(HOME / "standalone/configuration", self.base / "configuration")
        self._add_user()
        self._trim(self.base / "configuration/standalone.xml")
        subprocess.run(["sh", ROOT / "profiles/wildfly/app/deploy.sh", HOME, self.base], check=True)
        self.start()
        self._stock = (self.base / "configuration/standalone.xml").read_bytes()
        return self

    def reset(self, settings=None):
        """To the configuration that it started with, and then to these settings."""
        if (self.base / "configuration/standalone.xml").read_bytes() != self._stock:
            (self.base / "configuration/standalone.xml").write_bytes(self._stock)
            self.reload()
        if settings:
            self.set(settings)
            self.load(4, 64)  # until it is compiled, the server is short of CPU
        return self

    def __exit__(self, *_):
        self.process.kill()
        self._client.close()

    def start(self):
        """Also after `process.kill()`: the server comes back with the settings that it had."""
        properties = {
            "jboss.home.dir": HOME,
            "jboss.server.base.dir": self.base,
            "jboss.http.port": self.port,
            "jboss.management.http.port": self.management_port,
            "wildfly.statistics-enabled": "true",
            "java.net.preferIPv4Stack": "true",
            "logging.configuration": (self.base / "configuration/logging.properties").as_uri(),
            "org.jboss.boot.log.file": self.base / "log/server.log",
        }
        java = [program("java", "default-jdk-headless"), "-Xms256m", "-Xmx512m", *QUICK_JVM]
        java += [f"-D{name}={value}" for name, value in properties.items()]
        java += [f"--add-opens=java.base/{p}=ALL-UNNAMED" for p in ("java.lang", "java.lang.reflect", "java.util")]
        java += ["--add-exports=java.naming/com.sun.jndi.ldap=ALL-UNNAMED", "--add-modules=java.se"]
        server = ["-jar", HOME / "jboss-modules.jar", "-mp", HOME / "modules", "org.jboss.as.standalone"]
        self.process = Process([*java, *server], self.folder / "wildfly.log")
        try:
            self.ready()
        except BaseException:
            self.process.kill()
            raise

    def ready(self):
        def check():
            assert self.process.popen.poll() is None, self.process.output()[-4000:]
            state = self._post({"operation": "read-attribute", "name": "server-state"})
            running = state.is_success and state.json()["result"] == "running"
            return running and HTTP.get(self.app_url, timeout=30).is_success

        eventually(check, "WildFly to serve", 240)

    def call(self, operation, address="", **fields):
        """A management operation's result. `address` is like subsystem=io/worker=default."""
        path = [dict([part.split("=")]) for part in address.split("/") if part]
        response = self._post({"operation": operation, "address": path, **fields})
        assert response.is_success, response.text
        return response.json().get("result")

    def read(self, name):
        """A setting as the space spells it. If undefined it is None, but for worker_threads the number in use."""
        address, attribute = ATTRIBUTES[name]
        value = self.call("read-attribute", address, name=attribute, **{"include-defaults": name == "http2"})
        return ("off", "on")[value] if isinstance(value, bool) else value and int(value)

    def set(self, settings):
        """Returns once they are in effect. All but worker_threads take a reload."""
        changed = {name: value for name, value in settings.items() if self.read(name) != value}
        for name, value in changed.items():
            address, attribute = ATTRIBUTES[name]
            if name == "ejb_pool":
                self.call("undefine-attribute", address, name="derive-size")
            self.call("write-attribute", address, name=attribute, value={"on": True, "off": False}.get(value, value))
        if set(changed) - {"worker_threads"} or self.call("read-attribute", name="server-state") != "running":
            self.reload()

    def reload(self):
        boots = self.boots()
        self.call("reload")
        eventually(lambda: self.boots() > boots, "WildFly to reload")
        self.ready()

    def boots(self):
        """How often the server has started or reloaded."""
        return len(re.findall(r"WFLYSRV002[56]", self.process.output()))

    def load(self, seconds, concurrency=32, **query):
        """Successful requests per second under wrk, over a whole number of seconds."""
        url = httpx.URL(self.app_url, params=query)
        command = [program("wrk", "wrk"), "-t1", f"-c{concurrency}", f"-d{seconds}s", "--timeout=30s", str(url)]
        output = subprocess.run(command, capture_output=True, text=True).stdout
        if not (total := re.search(r"(\d+) requests in ([\d.]+)(s|m)", output)):
            return 0.0  # the server is down
        failed = re.search(r"Non-2xx or 3xx responses: (\d+)", output)
        return (int(total[1]) - int(failed[1] if failed else 0)) / (float(total[2]) * (60 if total[3] == "m" else 1))

    def _post(self, operation):
        # A new digest each time, because a reload forgets the nonce.
        digest = httpx.DigestAuth(self.user, self.password_file.read_text())
        return self._client.post("/management", json=operation, auth=digest)

    def _add_user(self):
        password = secrets.token_hex(12)
        self.password_file.touch(0o600)
        self.password_file.write_text(password)
        digest = hashlib.md5(f"{self.user}:ManagementRealm:{password}".encode()).hexdigest()
        with (self.base / "configuration/mgmt-users.properties").open("a") as file:
            file.write(f"\n{self.user}={digest}\n")
        self._client = httpx.Client(base_url=self.management_url, timeout=60, trust_env=False)

    def _trim(self, path):
        document = minidom.parse(str(path))
        for node in document.getElementsByTagName("*"):
            module = node.getAttribute({"extension": "module", "subsystem": "xmlns"}.get(node.tagName, "-"))
            if (
                UNUSED.search(module)
                or node.tagName in ("https-listener", "tls", "jsp-config")
                or "BatchPermission" in node.getAttribute("class-name")
            ):
                node.parentNode.removeChild(node)
            elif node.tagName == "http-listener":
                node.setAttribute("record-request-start-time", "true")
        path.write_text(document.toxml())
