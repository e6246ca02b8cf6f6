"""Times a tick with nothing to do, as a whole process, over one chat and over many.

python benchmarks/idle_tick.py
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from qunyou.assembly import open_bot
from qunyou.home import Home
from qunyou.messages import Message

NOW = "2026-03-03T14:00+08:00"
LINES = 300
HEAVY = ("numpy", "requests", "rjieba")


def make_home(root: Path, chats: int) -> Home:
    """Each chat has a full tail of lines, and is cooling down: the last guard but one."""
    home = Home(root)
    root.mkdir()
    listed = "".join(f"  group:{20001 + number}: {{}}\n" for number in range(chats))
    home.config.write_text(f"proactive: {{enabled: true}}\nchats:\n{listed}", encoding="utf-8")
    lately = datetime.fromisoformat(NOW) - timedelta(minutes=5)
    for chat in open_bot(home).chats():
        chat.archive.append([Message(lately, "10002", f"第 {n} 句") for n in range(LINES)])
    return home


def tick(home: Home, *options: str) -> tuple[float, float, str]:
    """Seconds by the clock and of CPU, and its standard error."""
    command = [sys.executable, *options, "-m", "qunyou", "tick", "--now", NOW, "--home", home.root]
    # The lock stands for a running listener.
    with open_bot(home).store.lock("listener").held():
        before, started = os.times(), time.perf_counter()
        done = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
        taken, after = time.perf_counter() - started, os.times()
    return taken, sum(after[2:4]) - sum(before[2:4]), done.stderr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chats", type=int, default=500)
    parser.add_argument("--runs", type=int, default=11)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        homes = [make_home(Path(folder, "one"), 1), make_home(Path(folder, "many"), args.chats)]
        for home in homes:
            tick(home)  # Takes the lines in, and draws the waits.
        rounds = [[tick(home)[:2] for home in homes] for _ in range(args.runs)]
        imports = tick(homes[1], "-X", "importtime")[2]
    for index, name in enumerate(("wall", "CPU")):
        one, many = (statistics.median(each[n][index] for each in rounds) for n in (0, 1))
        print(
            f"{name}: 1 chat {one:.3f} s, {args.chats} chats {many:.3f} s, {many / one:.2f} times"
        )
    print("heavy imports:", [name for name in HEAVY if f" {name}\n" in imports] or "none")


if __name__ == "__main__":
    main()
