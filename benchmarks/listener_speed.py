"""Time a real listener between a fake protocol end and a model that answers at once. Linux only.

python benchmarks/listener_speed.py [--lines 1000000] [--groups 50]
"""

import argparse
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from frames import AT, group_frame, text

from qunyou.testing import FakeChat, FakeQQ, ManualClock, ScriptedModel, TestBot
from qunyou.testing.wires import Json

BURST = 5000
TURNS = 100
REPORTS = 10
PHRASES = ("今天下班好早，周末再说吧", "外面又下雨了，大家早点休息", "食堂换了菜单，感觉还不错")


class Traffic:
    def __init__(self, qq: FakeQQ, groups: Sequence[FakeChat]) -> None:
        self._qq, self._groups = qq, groups
        self._replies = threading.Semaphore(0)
        qq.handlers["send_group_msg"] = self._on_reply

    def ask(self, groups: Sequence[FakeChat]) -> float:
        """Seconds from an @ in each of these groups to the last reply."""
        mention = [AT, text(" 这个你怎么看")]
        frames = [self._frame(group, mention) for group in groups]
        started = time.perf_counter()
        for frame in frames:
            self._qq.wire.emit(frame)
        if not all(self._replies.acquire(timeout=120) for _ in frames):
            sys.exit("the listener gave no reply")
        return time.perf_counter() - started

    def burst(self) -> float:
        """Seconds for ordinary lines, sent as fast as they go, and then an @ in every group."""
        groups = self._groups
        frames = [
            self._frame(groups[number % len(groups)], [text(PHRASES[number % len(PHRASES)])])
            for number in range(BURST)
        ]
        started = time.perf_counter()
        for frame in frames:
            self._qq.wire.emit(frame)
        self.ask(groups)
        return time.perf_counter() - started

    def _frame(self, group: FakeChat, segments: list[Json]) -> str:
        number = next(self._qq.ids)
        return group_frame(
            self._qq,
            group_id=group.number,
            message_id=number,
            user_id=10002 + number % 31,
            sender={"nickname": f"群友{number % 31}"},
            message=segments,
        )

    def _on_reply(self, params: Json) -> Json:
        self._replies.release()
        return {"message_id": next(self._qq.ids)}


def footprint(pid: int) -> str:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    files = len(list(Path(f"/proc/{pid}/fd").iterdir()))
    return (
        f"{int(status['VmRSS'][0]) / 1024:.0f} MiB, {status['Threads'][0]} threads, {files} files"
    )


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def measure(bot: TestBot, groups: list[FakeChat], lines: int) -> None:
    traffic, started = Traffic(bot.qq, groups), time.perf_counter()
    with bot.spawn("listen") as listener:
        try:
            bot.qq.wire.open()
            traffic.ask(groups[:1])
            print(f"start to first reply: {time.perf_counter() - started:.2f} s")
            time.sleep(1)
            print(f"idle: {footprint(listener.pid)}")
            times = []
            for turn in range(TURNS):
                times.append(traffic.ask([groups[turn % len(groups)]]) * 1000)
                time.sleep(0.1)
            p95 = statistics.quantiles(times, n=20)[-1]
            print(f"@ to reply: median {statistics.median(times):.1f} ms, p95 {p95:.1f} ms")
            bursts = max(lines // BURST, 1)
            for done in range(1, bursts + 1):
                cpu, seconds = cpu_seconds(listener.pid), traffic.burst()
                bot.model.requests.clear()
                if done == 1 or done % max(bursts // REPORTS, 1) == 0:
                    took = f"{seconds:.2f} s, {cpu_seconds(listener.pid) - cpu:.2f} s of CPU"
                    print(f"{done * BURST:,} lines: last burst {took}; {footprint(listener.pid)}")
        finally:
            listener.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--lines", type=int, default=BURST, help="ordinary lines, in bursts of 5,000"
    )
    parser.add_argument("--groups", type=int, default=20)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as home,
        closing(FakeQQ(transport="reverse")) as qq,
        closing(ScriptedModel()) as model,
    ):
        groups = [qq.group(20001 + number) for number in range(args.groups)]
        bot = TestBot(Path(home), qq, model, ManualClock())
        bot.configure(
            chats={group.id: {} for group in groups},
            budget={"daily_tokens": 0},
            limits={"replies_per_member_per_day": 0},
        )
        measure(bot, groups, args.lines)


if __name__ == "__main__":
    main()
