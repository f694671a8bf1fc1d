"""Runs a shipped playbook on this machine, through ansible-runner."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import ansible_runner

from tests.support.processes import ROOT

PLAYBOOKS = ROOT / "playbooks"


def environment(folder):
    """Ansible's programs on the path, and its own files in `folder`."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {"PATH": path, "LC_ALL": "C.UTF-8", "ANSIBLE_HOME": str(folder), "ANSIBLE_REMOTE_TMP": str(folder / "tmp")}


@dataclass
class Run:
    failure: str | None
    changed: bool
    stats: dict
    folder: Path

    @property
    def before(self):
        return self.stats.get("perfward_before")

    @property
    def after(self):
        return self.stats.get("perfward_after")


def play(folder, name, settings, check=False, hosts=None, **variables):
    """`hosts` gives names to this machine, each with its variables."""
    private = Path(mkdtemp(dir=folder))
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    unsafe = {key: {"__ansible_unsafe": value} if isinstance(value, str) else value for key, value in settings.items()}
    runner = ansible_runner.run(
        private_data_dir=str(private),
        playbook=str(PLAYBOOKS / f"{name}.yml"),
        inventory={"all": {"hosts": hosts or {"here": {}}, "vars": local}},
        extravars={"perfward_settings": unsafe, **variables},
        envvars=environment(private),
        cmdline="-vvv --check" if check else "-vvv",
        quiet=True,
    )
    events = {event["event"]: event.get("event_data") for event in sorted(runner.events, key=lambda e: e["counter"])}
    with runner.stdout as output:
        assert "playbook_on_stats" in events, output.read()
    failure = None if runner.rc == 0 else events["runner_on_failed"]["res"].get("msg", "hidden")
    return Run(
        failure, bool(events["playbook_on_stats"]["changed"]), events["playbook_on_stats"]["artifact_data"], private
    )
