"""The mood is held in memory and saved a little later, so that no answer waits for the disk."""

from qunyou.features.mood import plugin
from qunyou.features.mood.feeling import Mood, band, mood_file, moved, value_at
from qunyou.features.mood.settings import MoodSettings
from qunyou.features.mood.tone import tone_of
from qunyou.plugin import Bot, Chat, Turn
from qunyou.prompts import render

SAVE_AFTER_SECONDS = 30
# Less than this is the drift of a few minutes, which the stored time accounts for.
LEAST_CHANGE = 0.005


class Feeling:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self.mood = mood_file(chat).read()

    def set(self, mood: Mood) -> None:
        self.mood, unsaved = mood, self._chat.bot.shared(Unsaved).feelings
        if self not in unsaved:
            unsaved.add(self)
            self._chat.later(SAVE_AFTER_SECONDS, self.save)

    def save(self) -> None:
        self._chat.bot.shared(Unsaved).feelings.discard(self)
        with mood_file(self._chat).edit() as stored:
            stored.value, stored.time = round(self.mood.value, 4), self.mood.time


class Unsaved:
    def __init__(self, bot: Bot) -> None:
        self.feelings: set[Feeling] = set()


@plugin.observe
def feel(turn: Turn) -> None:
    message, chat = turn.message, turn.chat
    if not (message.addressed and message.is_talk):
        return
    if (settings := chat.config(MoodSettings)).enabled:
        feeling, now = chat.local(Feeling), chat.bot.clock.now()
        before, tone = (
            value_at(feeling.mood, settings, now),
            tone_of(turn.words, chat.settings.name),
        )
        after = moved(before, tone, settings, mentioned=message.addressed == "mention")
        if abs(after - before) >= LEAST_CHANGE:
            feeling.set(Mood(value=after, time=now))


@plugin.prepare
def note_mood(turn: Turn) -> str | None:
    if not (settings := turn.chat.config(MoodSettings)).enabled:
        return None
    name = band(value_at(turn.chat.local(Feeling).mood, settings, turn.now))
    return render(__file__, name) if name else None


@plugin.stopping
def save_moods(bot: Bot) -> None:
    for feeling in list(bot.shared(Unsaved).feelings):
        with bot.boundary("saving a mood"):
            feeling.save()
