"""The mood, as `mood.json` holds it, and how it moves."""

import math
from datetime import datetime

from pydantic import AwareDatetime, Field

from qunyou.features.mood.settings import MoodSettings
from qunyou.features.mood.tone import Tone
from qunyou.plugin import Chat
from qunyou.store import Document, Record


class Mood(Record):
    value: float = Field(0, ge=-1, le=1)
    # When it had that value.
    time: AwareDatetime | None = None


def mood_file(chat: Chat) -> Document[Mood]:
    return chat.state("mood", Mood)


def value_at(mood: Mood, settings: MoodSettings, now: datetime) -> float:
    hours = max((now - mood.time).total_seconds(), 0) / 3600 if mood.time else 0
    return math.copysign(max(abs(mood.value) - hours * settings.fade_per_hour, 0), mood.value)


def moved(value: float, tone: Tone, settings: MoodSettings, *, mentioned: bool) -> float:
    if tone == "praise":
        return min(value + settings.praise, 1)
    if tone == "abuse":
        return max(value - settings.abuse, -1)
    if tone == "plain" and mentioned:
        # With no ceiling, any group that uses the bot at all would keep it at 1 for good.
        return max(value, min(value + settings.mention, settings.mention_ceiling))
    return value


def band(value: float) -> str:
    """The name of the prompt that tells of it; empty near neutral."""
    value = round(value, 2)
    if value >= 0.2:
        return "elated" if value >= 0.6 else "glad"
    if value <= -0.1:
        return "hurt" if value <= -0.5 else "low"
    return ""
