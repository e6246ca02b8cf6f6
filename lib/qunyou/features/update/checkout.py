"""The git checkout that qunyou runs from."""

import os
import re
import subprocess
import sys
from pathlib import Path

from qunyou import home
from qunyou.errors import QunyouError

GIT_SECONDS = 120
# It may have to install new dependencies first.
TRIAL_SECONDS = 900
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]+@")


class CannotUpdate(QunyouError):
    """`chinese` is fit for a chat: it quotes nothing."""

    def __init__(self, text: str, chinese: str) -> None:
        super().__init__(text)
        self.chinese = chinese


class ByHand(CannotUpdate):
    """Here, an update is some commands for a person to run."""

    def __init__(self, *commands: str) -> None:
        lines = "".join(f"\n  {command}" for command in commands)
        super().__init__(
            f"Stop the bot, run this, and start it again:{lines}",
            f"这里不能自动更新。请先停掉我，运行下面的命令，再启动：{lines}",
        )
        self.commands = commands


class Checkout:
    def __init__(self) -> None:
        root = home.find_checkout()
        if root is None or not (root / ".git").exists():
            if root:
                raise ByHand(f"(unpack the new release over {root}; your files stay)")
            if os.environ.get("QUNYOU_IN_CONTAINER"):
                raise ByHand(
                    "git pull --ff-only", "docker compose -f deploy/compose.yaml up -d --build"
                )
            raise ByHand(f'"{sys.executable}" -m pip install --upgrade {_installed_from()}')
        if os.name == "nt":  # A running Python's libraries can't be replaced there.
            raise ByHand(f'git -C "{root}" pull --ff-only')
        self.root: Path = root

    def git(self, *arguments: str) -> str:
        # Nobody is there to type a password.
        env = os.environ | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        failed, said = self._run(["git", *arguments], GIT_SECONDS, env)
        if failed:
            raise CannotUpdate(
                f"`git {arguments[0]}` failed ({said}). Try it by hand in {self.root}.",
                f"git {arguments[0]} 失败了。到服务器上运行 qunyou update 可以看到原因。",
            )
        return said

    def command(self, *arguments: str) -> list[str]:
        """`./run`, which installs what a commit needs before it starts it."""
        return ["/bin/sh", str(self.root / "run"), *arguments]

    def environment(self) -> dict[str, str]:
        return {"PYTHON": os.path.realpath(sys.executable), **os.environ}

    def fails(self, *arguments: str) -> str:
        """Why `./run` fails with these arguments; empty if it doesn't."""
        failed, said = self._run(self.command(*arguments), TRIAL_SECONDS, self.environment())
        return said if failed else ""

    def _run(self, command: list[str], seconds: float, env: dict[str, str]) -> tuple[bool, str]:
        """Whether it failed; and its output, or else the line that says why."""
        try:
            done = subprocess.run(
                command,
                cwd=self.root,
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=seconds,
                check=False,
                # Ctrl-C is for us, and must not leave git half done.
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            return True, f"it did not finish in {seconds:.0f} s"
        except OSError as error:
            return True, f"can't start {command[0]}: {error.strerror}"
        if done.returncode == 0:
            return False, done.stdout.strip()
        lines = done.stderr.strip().splitlines() or [f"exit code {done.returncode}"]
        cause = next((line for line in lines if line.startswith(("fatal:", "error:"))), lines[-1])
        return True, _LOGIN_IN_URL.sub("", cause).strip().rstrip(".")[:300]


def _installed_from() -> str:
    """What pip was given, as far as it remembers."""
    import json
    from importlib import metadata

    try:
        origin = json.loads(metadata.distribution("qunyou").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    url = _LOGIN_IN_URL.sub("", origin.get("url", "qunyou"))
    return f"git+{url}" if "vcs_info" in origin else url
