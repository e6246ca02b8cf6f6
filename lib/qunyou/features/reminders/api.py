"""Setting, listing and cancelling reminders."""

from datetime import datetime

from qunyou.features.reminders.book import CarriedCall, Reminder, book
from qunyou.features.reminders.times import When, spoken_moment, spoken_repeat
from qunyou.plugin import Bot, Chat, ChatId, Refusal

MOST_PER_PERSON = 20
MOST_IN_ALL = 5000
LONGEST_TEXT = 500


def add(
    chat: Chat, user: str, name: str, when: When, text: str, call: CarriedCall | None = None
) -> Reminder:
    """The same reminder twice is one. Raises Refusal."""
    if not (text := text.strip()):
        raise Refusal("要提醒什么？写在时间后面。")
    if len(text) > LONGEST_TEXT:
        raise Refusal(f"内容太长了，最多 {LONGEST_TEXT} 个字。")
    if chat.bot.outbound.is_blocked(chat.id, text):
        raise Refusal("这个内容我发不了，换个说法吧。")
    with book(chat.bot).edit() as stored:
        theirs = [each for each in stored.reminders if each.user == user]
        wanted = (str(chat), text, when.due, when.days, call)
        for each in theirs:
            if (each.chat, each.text, each.due, each.days, each.call) == wanted:
                return each
        if len(theirs) >= MOST_PER_PERSON:
            raise Refusal(f"每人最多 {MOST_PER_PERSON} 个提醒，先用 #取消提醒 去掉几个吧。")
        if len(stored.reminders) >= MOST_IN_ALL:
            raise Refusal("我记的提醒太多了，暂时加不了。")
        stored.last_id = max([stored.last_id, *(each.id for each in stored.reminders)]) + 1
        reminder = Reminder(
            id=stored.last_id,
            chat=str(chat),
            user=user,
            name=name,
            text=text,
            created=chat.now.replace(microsecond=0),
            due=when.due.astimezone(chat.settings.zone),
            days=when.days,
            at=when.at,
            call=call,
        )
        stored.reminders.append(reminder)
    return reminder


def pending(bot: Bot, chat: ChatId | None = None, user: str = "") -> list[Reminder]:
    """Soonest first: everyone's everywhere, or those of one chat or person."""
    found = (each for each in book(bot).read().reminders if _is_among(each, chat, user))
    return sorted(found, key=lambda each: each.due)


def cancel(bot: Bot, number: int, chat: ChatId | None = None, user: str = "") -> Reminder | None:
    """None if that chat or person has no such reminder."""
    with book(bot).edit() as stored:
        for each in stored.reminders:
            if each.id == number and _is_among(each, chat, user):
                stored.reminders.remove(each)
                return each
    return None


def spoken_schedule(reminder: Reminder, now: datetime) -> str:
    moment = spoken_moment(reminder.due, now)
    if reminder.at is None:
        return moment
    return f"{spoken_repeat(reminder.days, reminder.at)}（下次 {moment}）"


def _is_among(reminder: Reminder, chat: ChatId | None, user: str) -> bool:
    return (chat is None or reminder.chat == str(chat)) and user in ("", reminder.user)
