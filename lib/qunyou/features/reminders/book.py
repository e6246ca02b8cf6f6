"""`reminders.json`: every reminder that has yet to fire."""

from datetime import time
from typing import Annotated, Any, Self

from pydantic import AwareDatetime, Field, model_validator

from qunyou.plugin import Bot, Role
from qunyou.settings.fields import ChatName
from qunyou.store import Document, Record


class CarriedCall(Record):
    tool: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    # The author's rights when it was set. It runs with these or their present ones, the lesser.
    role: Role = Role.MEMBER


class Reminder(Record):
    id: int
    chat: ChatName
    user: str
    name: str = ""
    text: str = Field(pattern=r"\S")
    created: AwareDatetime
    due: AwareDatetime
    # For a repeat: the days of the week, Monday being 0, and the time on the chat's clock.
    days: tuple[Annotated[int, Field(ge=0, le=6)], ...] = ()
    at: time | None = None
    call: CarriedCall | None = None

    @model_validator(mode="after")
    def _repeats_at_a_time(self) -> Self:
        if bool(self.days) != (self.at is not None):
            raise ValueError("a repeat needs both `days` and `at`")
        return self

    @property
    def key(self) -> str:
        return f"reminder:{self.id}:{self.due.timestamp():.0f}"


class Book(Record):
    # Numbers are never given out twice, so a late #取消提醒 can't hit another reminder.
    last_id: int = 0
    reminders: list[Reminder] = Field(default_factory=list)


def book(bot: Bot) -> Document[Book]:
    return bot.store.document("reminders.json", Book)
