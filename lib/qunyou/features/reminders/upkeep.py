from collections.abc import Iterator
from datetime import timedelta

from qunyou.errors import DamagedFile
from qunyou.features.reminders import plugin
from qunyou.features.reminders.book import Reminder, book
from qunyou.plugin import Bot, ChatId, Erasure, Finding

OVERDUE_AFTER = timedelta(minutes=5)


@plugin.check
def reminders_are_on_time(bot: Bot, online: bool) -> Iterator[Finding]:
    try:
        reminders = book(bot).read().reminders
    except DamagedFile as damage:
        yield Finding("reminders", "failure", str(damage), "No reminder fires until it is mended.")
        return
    overdue = {each.chat for each in reminders if each.due < bot.now - OVERDUE_AFTER}
    if overdue:
        remedy = "They go once the bot runs there, is connected, serves the chat and isn't muted."
        yield Finding("reminders", "warning", f"overdue in {', '.join(sorted(overdue))}", remedy)
    else:
        yield Finding("reminders", "ok", f"{len(reminders)} set")


@plugin.forget
def forget_reminders(bot: Bot, erasure: Erasure) -> None:
    def is_covered(reminder: Reminder) -> bool:
        theirs = reminder.user == erasure.user and reminder.created <= erasure.time
        return theirs and erasure.reaches(ChatId.parse(reminder.chat))

    with book(bot).edit() as stored:
        stored.reminders = [each for each in stored.reminders if not is_covered(each)]
