"""A loop device of a test's own."""

import os
import subprocess
from pathlib import Path

from tests.support.processes import program, unavailable


class LoopDevice:
    """Over a new file of random bytes. Its queue's settings outlive it in the kernel, so they are put back."""

    def __init__(self, folder, mebibytes=64):
        self.file, self._mebibytes = folder / "loop.img", mebibytes

    def __enter__(self):
        losetup, block = program("losetup", "mount"), os.urandom(2**20)
        with self.file.open("wb") as file:
            file.writelines(block for _ in range(self._mebibytes))
            os.fsync(file.fileno())
        made = subprocess.run(
            [losetup, "--find", "--show", "--direct-io=on", self.file], capture_output=True, text=True
        )
        if made.returncode:
            unavailable(f"no loop device can be made here; it takes root ({made.stderr.strip()})")
        self.path = Path(made.stdout.strip())
        self.name = self.path.name
        self.queue = Path("/sys/block", self.name, "queue")
        self._original = {name: self.read(name) for name in ("scheduler", "nr_requests", "read_ahead_kb")}
        if not os.access(self.queue / "scheduler", os.W_OK):
            self._detach()
            unavailable("/sys is read-only here")
        return self

    def __exit__(self, *_):
        try:
            self.set(self._original)
        finally:
            self._detach()

    def read(self, name):
        """The scheduler in use, or a number such as read_ahead_kb or nr_requests."""
        text = (self.queue / name).read_text().strip()
        return text.partition("[")[2].partition("]")[0] or text if name == "scheduler" else int(text)

    def set(self, settings):
        for name, value in settings.items():
            if self.read(name) != value:
                (self.queue / name).write_text(str(value))

    def _detach(self):
        subprocess.run(["losetup", "--detach", self.path], check=True)
        self.file.unlink()
