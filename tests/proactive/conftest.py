import json
from datetime import datetime

import pytest

LINES = [
    "楼下新开了家面馆",
    "周末打算去爬山吗",
    "刚看完一部老电影",
    "今天的云特别好看",
    "你那本书读到哪了",
    "突然想喝冰可乐",
    "猫又把杯子推下桌",
    "最近有什么新歌推荐",
]


class Companion:
    """The owner's private chat with speaking first on, and a model for each role."""

    def __init__(self, bot):
        self.bot, self.model, self.clock = bot, bot.model, bot.clock
        self.chat = bot.qq.private()
        self.id = self.chat.id
        self.path = bot.home / "state/chats/private-10001/proactive.json"
        bot.configure(models={"thought": {"model": "thought"}})
        self.set(enabled=True)
        self.model.default = self._answer

    def _answer(self, request):
        if request.model == "thought":
            return json.dumps({"decision": "speak", "vitality": 0.7})
        return LINES[len(self.asked("chat")) % len(LINES)]

    def set(self, **settings):
        self.bot.configure(chats={self.id: {"proactive": settings}})

    def thinks(self, decision="speak", **more):
        self.model.says(json.dumps({"decision": decision, **more}), model="thought")

    def asked(self, role):
        return [request for request in self.model.requests if request.model == role]

    @property
    def now(self):
        return self.clock.now().timestamp()

    @property
    def state(self):
        return json.loads(self.path.read_bytes())

    def write_state(self, **state):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(state))

    def tick(self, **options):
        [report] = self.bot.run_job(chat=self.id, **options)
        return report

    def when_due(self):
        """Tick once the stored wait is over."""
        due = self.tick(dry_run=True)["next_allowed"] if self.path.exists() else None
        if not due:
            self.tick()
            return self.when_due()
        self.clock.set(max(datetime.fromisoformat(due), self.clock.now()))
        self.clock.advance(1)
        return self.tick()

    def says(self, text):
        self.chat.owner.says(text)
        return self.chat.new_messages()


@pytest.fixture
def companion(bot):
    return Companion(bot)


@pytest.fixture
def due(companion):
    """With the wait over, at 14:00."""
    companion.write_state(next_allowed_time=0)
    return companion
