"""Made-up words that are indexed with each line, so that FTS5 itself can narrow a search."""

import zlib
from datetime import UTC, date, datetime, timedelta

from qunyou.messages import Message


def tags_of(message: Message) -> str:
    day = message.time.astimezone(UTC).date()
    reply = f" {reply_tag(message.reply_to)}" if message.reply_to else ""
    return f"{user_tag(message.user)} {_day_tag(day)} {_month_tag(day)}{reply}"


def user_tag(user: str) -> str:
    return f"0u{zlib.crc32(user.encode(errors='replace')):x}"


def reply_tag(message_id: str) -> str:
    return f"0r{zlib.crc32(message_id.encode(errors='replace')):x}"


def time_tags(start: float, end: float) -> list[str]:
    """Each line of that time has one of these, and so do those in the rest of its UTC days."""
    day, last = (datetime.fromtimestamp(each, UTC).date() for each in (start, end))
    tags = []
    while day <= last:
        next_month = (day.replace(day=1) + timedelta(days=31)).replace(day=1)
        whole = day.day == 1 and next_month <= last + timedelta(days=1)
        tags.append(_month_tag(day) if whole else _day_tag(day))
        day = next_month if whole else day + timedelta(days=1)
    return tags


def _day_tag(day: date) -> str:
    return f"0d{day.toordinal()}"


def _month_tag(day: date) -> str:
    return f"0m{day.year * 12 + day.month}"
