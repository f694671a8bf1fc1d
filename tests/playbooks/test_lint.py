import os
import shutil
import subprocess

from tests.support.playbooks import PLAYBOOKS, environment


def test_the_playbooks_pass_the_production_profile(tmp_path):
    copy = shutil.copytree(PLAYBOOKS, tmp_path / "playbooks")  # ansible-lint leaves a cache where it runs
    command = ["ansible-lint", "--offline", "--strict", "--nocolor", "--profile", "production"]
    result = subprocess.run(command, cwd=copy, env=os.environ | environment(tmp_path), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " in 0 files" not in result.stderr
