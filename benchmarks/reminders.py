"""How late a real listener's reminders are, by the real clock, and whether each comes once.

python benchmarks/reminders.py
"""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from qunyou.features.reminders import api
from qunyou.testing import FakeQQ, ManualClock, ScriptedModel, TestBot
from qunyou.testing.wires import Json, wait_until

# Far enough ahead for a restart or a reconnect to come first.
SECONDS_AHEAD = range(10, 15)


class Trial:
    def __init__(self, bot: TestBot) -> None:
        self._bot, self._group = bot, bot.qq.group()
        self._arrivals: list[tuple[str, float]] = []
        bot.qq.handlers["send_group_msg"] = self._on_send
        self._start()

    def measure(self, name: str, upset: Callable[[], object]) -> None:
        member = self._group.member("小林")
        for seconds in SECONDS_AHEAD:
            member.says(f"#提醒 {seconds}秒后 {name} {seconds}")
        wait_until(lambda: len(api.pending(self._bot.core)) == len(SECONDS_AHEAD), "the reminders")
        dues = {f"提醒：{each.text}": each.due.timestamp() for each in api.pending(self._bot.core)}
        upset()
        time.sleep(max(dues.values()) + 3 - time.time())
        fired = [(text, at) for text, at in self._arrivals if text in dues]
        if sorted(text for text, _ in fired) != sorted(dues):
            sys.exit(f"{name}: expected each of {list(dues)} once, and got {fired}")
        late = [at - dues[text] for text, at in fired]
        print(f"{name}: {len(late)} came once each, {min(late):.2f} to {max(late):.2f} s late")

    def kill(self) -> None:
        self.close()
        self._start()

    def disconnect(self) -> None:
        self._bot.qq.wire.cut()
        time.sleep(1)
        self._bot.qq.wire.open()

    def spend_budget(self) -> None:
        self._bot.configure(budget={"daily_tokens": 1})
        self._group.owner.asks("在吗")

    def close(self) -> None:
        self._listener.kill()
        self._listener.communicate()

    def _start(self) -> None:
        self._listener = self._bot.spawn("listen")
        wait_until(lambda: self._bot.qq.did("get_login_info"), "the listener to connect")

    def _on_send(self, params: Json) -> Json:
        text = "".join(each["data"].get("text", "") for each in params["message"])
        self._arrivals.append((text.strip(), time.time()))
        return {"message_id": next(self._bot.qq.ids)}


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        closing(FakeQQ()) as qq,
        closing(ScriptedModel()) as model,
        closing(Trial(TestBot(Path(home), qq, model, ManualClock()))) as trial,
    ):
        trial.measure("undisturbed", lambda: None)
        trial.measure("killed", trial.kill)
        trial.measure("disconnected", trial.disconnect)
        trial.measure("budget spent", trial.spend_budget)


if __name__ == "__main__":
    main()
