"""Start the command as a fork of a process that has imported its libraries, which saves two seconds each time.

It is still a process of its own, with its own signals and exit code. `test_install.py` starts it the ordinary way.
"""

import multiprocessing
import os
import subprocess
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the command does, before numpy is loaded
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        *("pytest", "tests.support.forked", "faust", "faust.transport.drivers.aiokafka", "confluent_kafka.admin"),
        *("aiohttp.web", "httpx", "jinja2", "markdown_it", "prometheus_client", "rich.progress", "rich.table", "yaml"),
        *("scipy.special", "scipy.optimize", "charset_normalizer", "typer", "perfward.fleet.fleet"),
    ]
)


def _run(program, arguments, environment, folder, out, err):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate((out, err), 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    sys.argv = ["perfward", *arguments]
    exec(program, {"__name__": "__main__"})


class Fork:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, program, arguments, out, err, env=None, cwd=None):
        details = program, list(map(str, arguments)), dict(env or os.environ), cwd or os.getcwd(), out, err  # noqa: PTH109
        self._process = _context.Process(target=_run, args=details, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("perfward", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self._process.kill()
