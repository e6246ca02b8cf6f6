"""A turn's prompt, laid out for prefix caches: what is stable first, and what varies last."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from qunyou.llm import Target
from qunyou.llm.wire import Json
from qunyou.messages import ChatId, Message, Role
from qunyou.prompts import label, quote, render, spoken_time
from qunyou.turn.history import as_line, as_turns, shorten

SPEAKERS_LINES = 3
LONGEST_TRIGGER = 4000
_RANKS = {Role.MEMBER: "", Role.ADMIN: "管理员 ", Role.OWNER: "你的主人 "}


def system_message(chat: ChatId, name: str, persona: str, briefs: Sequence[str]) -> str:
    """Depends on the chat alone, never on the turn or the speaker."""
    place = "一个 QQ 群" if chat.is_group else "一对一的私聊"
    mentions = "要 @ 谁就写 [AT:号码]，此外不要说出号码。" if chat.is_group else ""
    text = render(__file__, "system", name=name, place=place, persona=persona, mentions=mentions)
    return "\n".join([text, *briefs])


def may_stay_silent() -> str:
    return render(__file__, "unprompted")


@dataclass(frozen=True)
class Prompt:
    system: str
    history: Sequence[Message]
    now: datetime
    # The message to answer, if there is one, and the rights of whoever wrote it.
    trigger: Message | None = None
    role: Role = Role.MEMBER
    quoted: Message | None = None
    notes: Sequence[str] = ()
    instruction: str = ""
    # Data URLs. An endpoint that can't see gets what `describe` says of them.
    images: Sequence[str] = ()
    describe: Callable[[], str] = field(default=lambda: "")
    inline_images: bool = True

    def trigger_alone(self) -> "Prompt":
        return replace(self, history=(), quoted=None, notes=(), images=())

    def messages(self, target: Target, afterword: str = "") -> list[Json]:
        turns = as_turns(self.history, self.now.tzinfo or UTC)
        inline = self.images if target.sees_images and self.inline_images else ()
        lines = [turns.pop()["content"]] if turns and turns[-1]["role"] == "user" else []
        lines += [f"【现在】{spoken_time(self.now)}", *self._about_trigger(), *self.notes]
        lines += [self.describe()] if self.images and not inline else []
        lines += [f"【要求】{self.instruction}"] if self.instruction else []
        text = "\n".join(filter(None, [*lines, afterword]))
        pictures = [{"type": "image_url", "image_url": {"url": url}} for url in inline]
        content = [{"type": "text", "text": text}, *pictures] if pictures else text
        return [
            {"role": "system", "content": self.system},
            *turns,
            {"role": "user", "content": content},
        ]

    def _about_trigger(self) -> list[str]:
        if not (trigger := self.trigger):
            return []
        theirs = [m for m in self.history if m.user == trigger.user and m.seq < trigger.seq]
        earlier = "".join(quote(shorten(m.text, 60)) for m in theirs[1 - SPEAKERS_LINES :])
        speaker = _RANKS[self.role] + label(trigger.name, trigger.user)
        lines = [f"【回应】{speaker}{earlier}{quote(shorten(trigger.text, LONGEST_TRIGGER))}"]
        if self.quoted:
            mine = f"你{quote(shorten(self.quoted.text))}"
            lines.append(f"【引用】{mine if self.quoted.from_bot else as_line(self.quoted)}")
        elif trigger.reply_to:
            lines.append("【引用】一条你看不到的消息")
        return lines
