import json
import shlex
import sys
from xml.etree import ElementTree

import pytest

from perfward.cli.main import main


class Shell:
    """Runs commands in this process, in an empty folder."""

    def __init__(self, monkeypatch, capfd, folder):
        self._monkeypatch, self._capfd, self.folder = monkeypatch, capfd, folder
        monkeypatch.chdir(folder)

    def __call__(self, line, code=0):
        self._monkeypatch.setattr(sys, "argv", ["perfward", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = self._capfd.readouterr()
        assert stopped.value.code == code, printed.err
        return printed

    def json(self, line):
        return json.loads(self(f"{line} --json").out)

    def refusal(self, line):
        printed = self(line, 2)
        assert printed.out == ""
        return printed.err

    def plot(self, line):
        """The texts of the plot, which must be well-formed."""
        self(f"{line} --plot plot.svg")
        root = ElementTree.parse(self.folder / "plot.svg").getroot()
        assert not any("nan" in value for element in root.iter() for value in element.attrib.values())
        return [element.text for element in root.iter("{http://www.w3.org/2000/svg}text")]

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def table(self, name, **columns):
        rows = [columns, *zip(*columns.values(), strict=True)]
        self.write(name, "".join(",".join(map(str, row)) + "\n" for row in rows))


@pytest.fixture
def sh(monkeypatch, capfd, tmp_path):
    return Shell(monkeypatch, capfd, tmp_path)
