"""What a query asks for: its words, and the people and days that it names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, time, timedelta

from qunyou.features.history.periods import take_periods
from qunyou.search import fold, query_words

LONGEST_QUERY = 500
MOST_WORDS = 32
MOST_SPEAKERS = 5
# A name or a date may also be what the line is about, as with a member called 小猫.
NAMED_WEIGHT = 0.1

_WHEN = re.compile(
    r"\b(?:when|how long|(?:what|which) (?:year|month|day|date|time))\b"
    r"|什么时候|啥时|哪[天年]|几[点号月]|多久"
)
_SAYING = re.compile(r"[说聊讲][了过]?些?(?:什么|啥)|\bwhat did\b|\b(?:say|said|talk about)\b")


@dataclass(frozen=True)
class Question:
    words: dict[str, float]
    # In the order named.
    speakers: list[str]
    # From and until, in seconds since 1970.
    spans: list[tuple[float, float]]
    asks_when: bool
    # Whether there is more to it than names and dates.
    has_topic: bool


def read_question(query: str, names: Iterable[tuple[str, str]], now: datetime) -> Question:
    """`names` pairs each user with each folded name that they have had."""
    query = fold(query[:LONGEST_QUERY])
    periods, rest = take_periods(query, now.date())
    speakers, rest = _take_speakers(rest, names)
    words = query_words(_SAYING.sub(" ", rest) if speakers or periods else rest)
    has_topic = bool(words)
    for word, weight in query_words(query).items():
        words.setdefault(word, weight * NAMED_WEIGHT)
    spans = [
        (
            datetime.combine(first, time(), now.tzinfo).timestamp(),
            datetime.combine(last + timedelta(days=1), time(), now.tzinfo).timestamp(),
        )
        for first, last in periods
        if 1971 <= first.year <= last.year < 3000
    ]
    chosen = dict(list(words.items())[:MOST_WORDS])
    return Question(chosen, speakers, spans, bool(_WHEN.search(query)), has_topic)


def _take_speakers(query: str, names: Iterable[tuple[str, str]]) -> tuple[list[str], str]:
    """The longest names first, so that 小明明 is not also 小明. Namesakes all count."""
    users: dict[str, list[str]] = {}
    for user, name in names:
        for spelling in {name, fold(user)}:
            if len(spelling) > 1 and spelling in query:
                users.setdefault(spelling, []).append(user)
    places: dict[str, int] = {}
    for name in sorted(users, key=len, reverse=True):
        if found := re.search(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", query):
            places |= dict.fromkeys(users[name], found.start())
            query = query[: found.start()] + " " * len(name) + query[found.end() :]
    return sorted(places, key=places.__getitem__)[:MOST_SPEAKERS], query
