"""How many lines came and went on each day, counted from the archives' bytes."""

import re
from collections import Counter
from datetime import timedelta
from functools import lru_cache
from pathlib import Path

from qunyou.plugin import Bot
from qunyou.store import Stamp, stamp

# Neither can occur inside a text, where quotation marks are escaped.
_DAY = re.compile(rb'"time": "(\d{4}-\d\d-\d\d)')
_OWN, _UNSENT = b'"from_bot": true', b'"kind": "note"'


def lines_by_day(bot: Bot, days: int) -> tuple[dict[str, int], dict[str, int]]:
    """Members' lines and the bot's, by local day, oldest first."""
    today, counts = bot.now.date(), Counter[tuple[str, bool]]()
    shown = [str(today - timedelta(days=back)) for back in reversed(range(days))]
    # Files are by UTC day, so the first local day may begin in the file before.
    first_file = str(today - timedelta(days=days))
    for chat in bot.archive.chats():
        logs = bot.archive.of(chat).logs
        for path in (logs.on(day).path for day in logs.days() if day >= first_file):
            counts.update(_count(path, stamp(path)))
    heard, said = ({day: counts[day, own] for day in shown} for own in (False, True))
    return heard, said


@lru_cache(maxsize=8192)
def _count(path: Path, version: Stamp) -> Counter[tuple[str, bool]]:
    with path.open("rb") as file:
        dated = ((_DAY.search(line), line) for line in file if _UNSENT not in line)
        return Counter((day[1].decode(), _OWN in line) for day, line in dated if day)
