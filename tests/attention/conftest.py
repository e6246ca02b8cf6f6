import json

import pytest


class Gate:
    """The scripted model's `gate` role: it says no unless a test queues something else."""

    def __init__(self, model):
        self.model, self.usual = model, "no_action"
        model.default = lambda request: (
            self.answer(self.usual) if request.model == "gate" else "好的"
        )

    @staticmethod
    def answer(action, **more):
        return json.dumps({"action": action, **more}, ensure_ascii=False)

    def says(self, action, **more):
        self.model.says(self.answer(action, **more), model="gate")

    @property
    def calls(self):
        return [request for request in self.model.requests if request.model == "gate"]


@pytest.fixture
def gate(stopped_bot, model):
    stopped_bot.configure(models={"gate": {"model": "gate"}})
    return Gate(model)


@pytest.fixture
def smart(gate, bot):
    """Switches smart mode on. Call it to change more of `trigger`."""

    def configure(**trigger):
        bot.configure(trigger={"mode": "smart", **trigger})

    configure()
    return configure


@pytest.fixture
def chatter(bot, group, clock):
    """Has members take turns saying lines that have nothing to do with the bot."""
    numbers = iter(range(10_000))

    def say(count=1, gap=1):
        for _ in range(count):
            number = next(numbers)
            event = group.member(f"路人{'甲乙丙丁戊己庚辛'[number % 8]}").says(f"闲聊第{number}句")
            bot.settle()
            clock.advance(gap)
        return event

    return say
