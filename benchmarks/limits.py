"""Try input at and past each limit, in real processes capped at 1 GB and 60 s. Linux only.

python benchmarks/limits.py [WORD]

Prints the seconds, the peak memory and the outcome of each case whose name has WORD. Exits 1 if a
process hangs, dies or prints a traceback, or if the listener gives no answer afterwards.
"""

import io
import json
import os
import resource
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from subprocess import Popen

from frames import AT, group_frame, text
from PIL import Image

from qunyou.testing import FakeQQ, ManualClock, ScriptedModel, TestBot
from qunyou.testing.wires import wait_until

MOST_BYTES, MOST_SECONDS, MB = 2**30, 60, 2**20
LINE = {"time": "2026-03-05 21:30:00", "user": "10002", "text": "在吗"}
IMPORT = "archive import --chat group:20001"


def say(bot: TestBot, message: object, times: int = 1, user: int = 10002) -> None:
    for _ in range(times):
        number = next(bot.qq.ids)
        bot.qq.wire.emit(
            group_frame(bot.qq, group_id=20001, user_id=user, message_id=number, message=message)
        )


def show(bot: TestBot, image: bytes) -> None:
    say(bot, [AT, {"type": "image", "data": {"file": "a.png", "url": bot.qq.host(image)}}])


def blank_picture(width: int, height: int) -> bytes:
    Image.new("RGBA", (width, height)).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def answer(bot: TestBot, words: str) -> None:
    bot.model.says(words)
    say(bot, [AT, text("说吧")])


def oversized_frame(bot: TestBot) -> None:
    say(bot, "x" * 51 * MB)
    wait_until(lambda: not bot.qq.wire.is_up)
    bot.qq.wire.open()


TRAFFIC: dict[str, Callable[[TestBot], object]] = {
    "frame of 49 MB": lambda bot: say(bot, [AT, text("字" * 16 * MB)]),
    "frame of 51 MB": oversized_frame,
    "frame nested 100,000 deep": lambda bot: bot.qq.wire.emit("[" * 100_000),
    "message of 100,000 segments": lambda bot: say(bot, [AT, *[text("字")] * 100_000]),
    "CQ string of 1,000,000 open codes": lambda bot: say(bot, "[CQ:a," * 1_000_000),
    "100,000 lines at once": lambda bot: say(bot, [text("刷屏")], 100_000),
    "1,000 @s at once": lambda bot: say(bot, [AT, text("在吗")], 1000),
    "1,000 commands at once": lambda bot: say(bot, [text("#帮助")], 1000),
    "image of 11 MB": lambda bot: show(bot, bytes(11 * MB)),
    "image of 39 megapixels": lambda bot: show(bot, blank_picture(6500, 6000)),
    "image of 100 megapixels": lambda bot: show(bot, blank_picture(10_000, 10_000)),
    "answer of 5,000,000 characters": lambda bot: answer(bot, "很长的话。" * 1_000_000),
    "answer of nested markup": lambda bot: answer(bot, "```\n```\n" + ">*[<" * 7000),
}
_ALIASES = "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))
# The file, its contents, and the command that reads it.
FILES: dict[str, tuple[str, Callable[[], str], str]] = {
    "config.yaml of 2 MB": ("config.yaml", lambda: "#" * 2 * MB, "status"),
    "config.yaml nested 400,000 deep": ("config.yaml", lambda: "a: " + "[" * 400_000, "status"),
    "config.yaml of nested aliases": ("config.yaml", lambda: f"a0: &a0 x\n{_ALIASES}", "status"),
    "memory.md of 17 MB": ("memory.md", lambda: "- x\n" * 17 * (MB // 4), "memory show"),
    "memory.md of 100,000 entries": (
        "memory.md",
        lambda: "## 稳定记忆\n" + "- 周五开黑\n" * 100_000,
        "memory show",
    ),
    "log line of 100 MB": ("a.jsonl", lambda: json.dumps(LINE | {"text": "x" * 100 * MB}), IMPORT),
    "log nested 100,000 deep": ("a.jsonl", lambda: '{"a":' * 100_000, IMPORT),
    "knowledge of 201 MB": ("a.txt", lambda: "x" * 201 * MB, "knowledge import"),
    "knowledge line of 10 MB": ("a.txt", lambda: "词：" + "x" * 10 * MB, "knowledge import"),
    "knowledge nested 100,000 deep": ("a.json", lambda: "[" * 100_000, "knowledge import"),
    "persona card of 21 MB": ("a.json", lambda: " " * 21 * MB, "persona import"),
}


@contextmanager
def capped(bot: TestBot, *arguments: object) -> Iterator[tuple[Popen[str], list[str]]]:
    """The process, and the lines of its standard error so far."""
    with bot.spawn(*arguments) as process:
        assert process.stdout and process.stderr
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
        (timer := threading.Timer(MOST_SECONDS, process.kill)).start()
        errors: list[str] = []
        threading.Thread(target=process.stdout.read).start()
        (reader := threading.Thread(target=errors.extend, args=[process.stderr])).start()
        try:
            yield process, errors
        finally:
            process.kill()
            timer.cancel()
            reader.join()


def peak_megabytes(process: Popen[str]) -> int:
    """Of the program alone: `ru_maxrss` would count what it inherited from this one."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int((status.partition("VmHWM:")[2].split() or [0])[0]) // 1024


def try_traffic(bot: TestBot, name: str) -> tuple[bool, int, list[str]]:
    def has_answered() -> bool:
        say(bot, [AT, text("还活着吗")], user=10001)
        time.sleep(0.3)
        return "活着" in str(bot.qq.did("send_group_msg"))

    bot.qq.group().member("阿黄")
    bot.model.default = lambda asked: "活着" if "还活着吗" in asked.text else "好的"
    with capped(bot, "listen") as (listener, errors):
        bot.qq.wire.open()
        TRAFFIC[name](bot)
        while listener.poll() is None and not has_answered():
            pass
        is_alive = listener.poll() is None
        peak = peak_megabytes(listener) if is_alive else 0
    return is_alive, peak, [line.split(maxsplit=2)[-1] for line in errors if " INFO " not in line]


def try_file(bot: TestBot, name: str) -> tuple[bool, int, list[str]]:
    file, contents, command = FILES[name]
    path = bot.write(f"state/chats/group-20001/{file}" if file == "memory.md" else file, contents())
    peak = 0
    with capped(bot, *command.split(), *[path] * ("import" in command)) as (process, errors):
        while process.poll() is None:
            peak = max(peak, peak_megabytes(process))
            time.sleep(0.01)
    return process.returncode in (0, 1, 2), peak, errors


def main() -> int:
    failed = False
    for name in (each for each in (*TRAFFIC, *FILES) if "".join(sys.argv[1:]) in each):
        with (
            tempfile.TemporaryDirectory() as home,
            closing(FakeQQ(transport="reverse")) as qq,
            closing(ScriptedModel()) as model,
        ):
            bot, started = TestBot(Path(home), qq, model, ManualClock()), time.perf_counter()
            bot.configure(budget={"daily_tokens": 0})
            held, peak, errors = (try_traffic if name in TRAFFIC else try_file)(bot, name)
            held = held and not any("Traceback" in line for line in errors)
            said = "".join(errors[:1]).replace(home + os.sep, "").strip()[:120]
            took = f"{time.perf_counter() - started:.1f} s, {peak} MB"
        print(f"{'ok' if held else 'FAILED':<7}{name}: {took}. {said}", flush=True)
        failed |= not held
    return failed


if __name__ == "__main__":
    sys.exit(main())
