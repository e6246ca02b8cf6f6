"""`qunyou cron`, against a stand-in `crontab` that keeps its table in a file."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from qunyou.cli import main
from qunyou.errors import QunyouError, UsageError
from qunyou.home import Home
from qunyou.jobs import JOBS
from qunyou.ops import cron

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="there is no cron")

CRONTAB = """#!/bin/sh
table="$(dirname "$0")/table"
if [ -e "$table.denied" ]; then echo "you are not allowed to use this program" >&2; exit 1; fi
if [ "$1" = - ]; then cat > "$table"; exit; fi
if [ -e "$table" ]; then cat "$table"; else echo "no crontab for someone" >&2; exit 1; fi
"""
THEIRS = b"MAILTO=me\r\n# caf\xe9\n0 3 * * * /usr/bin/backup # qunyou"


@pytest.fixture
def table(tmp_path, monkeypatch):
    (program := tmp_path / "bin" / "crontab").parent.mkdir()
    program.write_text(CRONTAB)
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    return program.with_name("table")


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


def test_the_example_is_the_block():
    example = (Path(__file__).parents[2] / "crontab.example").read_text("utf-8")
    assert example == cron.example(), "run: qunyou cron show --example > crontab.example"
    assert all(f"'/opt/qunyou/{job.script}'" in example for job in JOBS)


def test_installing_keeps_every_other_byte_and_twice_changes_nothing(table, home):
    table.write_bytes(THEIRS)
    assert not cron.is_installed(home)
    assert cron.install(home)
    assert table.read_bytes() == THEIRS + b"\n" + cron.block(home).encode()
    assert not cron.install(home)
    assert cron.is_installed(home)
    assert cron.remove(home)
    assert table.read_bytes() == THEIRS + b"\n"
    assert not cron.remove(home)


def test_an_old_block_is_replaced_where_it_stands_and_another_homes_is_left(table, home):
    other = cron.block(Home(home.root.with_name("home2")))
    table.write_text(cron.block(home).replace("*/5", "*/9") + other)
    assert cron.install(home)
    assert table.read_text() == cron.block(home) + other


def test_a_block_that_lost_its_end_is_not_guessed_at(table, home):
    table.write_text(broken := cron.block(home).splitlines()[0] + "\n@daily mine\n")
    with pytest.raises(QunyouError, match="crontab -e"):
        cron.install(home)
    assert table.read_text() == broken


def test_a_crontab_that_cannot_be_read_is_not_taken_for_empty(table, home):
    table.with_suffix(".denied").touch()
    with pytest.raises(QunyouError, match="not allowed"):
        cron.install(home)


def test_without_cron_it_names_the_other_way(home, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not cron.is_installed(home)
    with pytest.raises(QunyouError, match="--with-jobs"):
        cron.install(home)


@pytest.mark.parametrize("name", ["two\nlines", "back\\slash", "long" * 200])
def test_a_path_that_cron_cannot_take_is_refused(name):
    with pytest.raises(UsageError):
        cron.block(Home(Path("/srv") / name))


def test_the_line_runs_from_an_awkward_path_and_bounds_its_log(tmp_path):
    home = Home(tmp_path / "我的 bot's $HOME 100%")
    (log := home.state / "logs" / "tick.log").parent.mkdir(parents=True)
    log.write_bytes(bytes(2**20 + 2048))
    home.config.write_text("proactive: {timing: sometimes}")
    line = next(each for each in cron.block(home).splitlines() if "tick.log" in each)
    assert "%" not in line.replace(r"\%", "")
    command = line.split(maxsplit=5)[5].replace(r"\%", "%")
    done = subprocess.run(["/bin/sh", "-c", command], env={"PATH": "/usr/bin:/bin"}, cwd="/")
    assert done.returncode == 2
    assert "proactive.timing" in log.read_text("utf-8")
    assert log.stat().st_size < 1000 < log.with_name("tick.old.log").stat().st_size


def test_the_verbs(table, home, capsys, monkeypatch):
    monkeypatch.setattr("qunyou.cli.running.log_to_stderr", lambda *_, **__: None)

    def printed(*words):
        assert main(["cron", *words, "--home", str(home.root)]) == 0
        return capsys.readouterr().out

    assert printed("install") == "The jobs are now in your crontab.\n"
    assert table.read_text() == printed("show")
    assert printed("remove", "--json") == '{"changed": true}\n'
    assert table.read_text() == ""
