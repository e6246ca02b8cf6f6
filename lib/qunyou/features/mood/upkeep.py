"""Checks. There is nothing to forget: mood.json holds a number and a time."""

from collections.abc import Iterator

from qunyou.errors import DamagedFile
from qunyou.features.mood import plugin
from qunyou.features.mood.feeling import mood_file
from qunyou.plugin import Bot, Finding


@plugin.check
def moods_can_be_read(bot: Bot, online: bool) -> Iterator[Finding]:
    for chat in bot.chats():
        try:
            mood_file(chat).read()
        except DamagedFile as damage:
            yield Finding(f"mood, {chat}", "failure", str(damage), "Deleting it resets the mood.")
