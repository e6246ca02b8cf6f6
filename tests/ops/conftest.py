"""The command line in this process, which is many times quicker than a process for each run."""

import io
import json
import logging
import os
from dataclasses import dataclass

import pytest

from qunyou.cli.running import run
from qunyou.testing.bot import REAL_VARIABLES


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Keyboard(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The same folder as the `bot` fixture's."""
    for name in [name for name in os.environ if name.startswith(REAL_VARIABLES)]:
        monkeypatch.delenv(name)
    return tmp_path / "home"


@pytest.fixture
def qunyou(home, capsys, monkeypatch):
    """Runs a verb. With `typed`, on a terminal where those lines are typed."""
    handlers = logging.root.handlers[:]

    def invoke(*arguments, typed=None, piped="", at=home):
        lines = Keyboard("".join(f"{line}\n" for line in typed or ()))
        monkeypatch.setattr("sys.stdin", io.StringIO(piped) if typed is None else lines)
        capsys.readouterr()
        code = run([*map(str, arguments), "--home", str(at)])
        return Ran(code, *capsys.readouterr())

    yield invoke
    logging.root.handlers[:] = handlers
