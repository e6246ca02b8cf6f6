"""Starts qunyou from a checkout, with nothing but the standard library of any Python 3.

`./run` makes `.venv` from the lock file if need be. The scripts only step into it.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path
from typing import List, NoReturn

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OLDEST_PYTHON = (3, 11)


def fail(text: str) -> NoReturn:
    sys.exit("qunyou: " + text)


def hand_over(arguments: List[str]) -> NoReturn:
    command = [str(PYTHON), *arguments]
    if os.name == "nt":  # There, exec would hand the console back to the shell.
        try:
            sys.exit(subprocess.call(command))
        except KeyboardInterrupt:
            sys.exit(0)
    os.execv(command[0], command)


def script(*words: str) -> NoReturn:
    """Run one verb for a top-level script. It never installs: cron is no place for that."""
    if PYTHON.exists():
        hand_over(["-m", "qunyou", *words, *sys.argv[1:]])
    sys.path.insert(0, str(ROOT / "lib"))
    try:
        import qunyou.cli.running
    except (ImportError, SyntaxError):
        fail("it is not installed yet. Run {} once.".format(ROOT / "run"))
    sys.exit(qunyou.cli.running.run([*words, *sys.argv[1:]]))


def install(lock_file: str) -> None:
    """Bring `.venv` in line with a lock file, unless it is so already."""
    marker = VENV / (lock_file + ".installed")
    sources = (ROOT / lock_file).read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    wanted = hashlib.sha256(sources + os.fsencode(str(ROOT))).hexdigest()
    if PYTHON.exists() and marker.exists() and marker.read_text() == wanted:
        return
    print("qunyou: installing {} into {}".format(lock_file, VENV), file=sys.stderr)
    if marker.exists():  # An install that fails half-way must not pass for the one before it.
        marker.unlink()
    if not (PYTHON.exists() and quietly(str(PYTHON), "-m", "pip", "--version", hide=True)):
        make_venv()
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if not quietly(*pip, "--no-deps", "-r", str(ROOT / lock_file), "-e", str(ROOT)):
        fail("installing failed; see above. For a mirror: pip config set global.index-url URL")
    marker.write_text(wanted)


def make_venv() -> None:
    if sys.version_info < OLDEST_PYTHON:
        remedy = "Install 3.11 or later, then run: PYTHON=python3.11 ./run"
        fail("Python {}.{} is too old. ".format(*sys.version_info) + remedy)
    if not quietly(sys.executable, "-m", "venv", "--clear", str(VENV)):
        fail("can't make .venv. On Debian or Ubuntu: sudo apt install python3-venv")


def quietly(*command: str, hide: bool = False) -> bool:
    # Standard input and output belong to the bot, which may be part of a pipe.
    output = subprocess.DEVNULL if hide else sys.stderr
    return subprocess.call(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) == 0


def main(arguments: List[str]) -> NoReturn:
    install("requirements.lock")
    if arguments[:1] != ["test"]:
        hand_over(["-m", "qunyou", *arguments])
    install("requirements-dev.lock")
    os.chdir(str(ROOT))
    hand_over(["-m", "pytest", *(arguments[1:] or ["-n", "auto", "--maxprocesses", "8"])])


if __name__ == "__main__":
    main(sys.argv[1:])
