"""Picking from the index the few hundred lines that are worth scoring."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from qunyou.features.history.lines import Line
from qunyou.features.history.question import Question
from qunyou.features.history.scoring import AFTERWARDS_SECONDS, REACH
from qunyou.features.history.tags import reply_tag, time_tags, user_tag
from qunyou.search import IndexView, Scores, best, rarity
from qunyou.search.index import MOST_POSTINGS, phrase

SEEDS = 50
QUOTED_SEEDS = 10
NARROWED_WORDS = 6
SEED_NEIGHBOUR = 0.3


@dataclass(frozen=True)
class Filter:
    """Lines by one of `users`, if there are any, from `since` on."""

    users: frozenset[str] = frozenset()
    since: float | None = None
    # The key of the line that asks. It has all of the words, and would drown their answer.
    asking: int = 0

    def passes(self, line: Line) -> bool:
        return (not self.users or line.user in self.users) and line.time >= (self.since or 0)


def gather(
    view: IndexView, question: Question, only: Filter, limit: int, by_meaning: Scores
) -> tuple[list[Line], dict[str, float]]:
    """The likeliest lines with those around them, in order; and the weight of each word."""
    total, count = len(view), max(SEEDS, limit)
    frequency = {word: view.frequency(word) for word in question.words}
    weights = {
        word: question.words[word] * rarity(frequency[word], total)
        for word in frequency
        if frequency[word]
    }
    weights = dict(sorted(weights.items(), key=lambda each: -each[1]))
    required = _narrowing(view, only.users, [(only.since, float("inf"))] if only.since else [])
    named = _narrowing(
        view,
        question.speakers,
        [(start, end + AFTERWARDS_SECONDS) for start, end in question.spans],
    )
    seeds = _seeds(view, weights, frequency, required, count)
    if named:
        telling = dict(list(weights.items())[:NARROWED_WORDS])
        narrowed = _seeds(view, telling, frequency, required + named, count)
        # "What did 阿黄 say yesterday" has no word to find.
        seeds += narrowed + _keys(view, required + named, max(limit - len(narrowed), 0))
    seeds += [key for key, _ in best(by_meaning, count // 2)]
    quoted = [reply_tag(line.id) for line in _lines(view, seeds[:QUOTED_SEEDS]) if line.id]
    seeds += _keys(view, [_any_of(quoted), *required], count) if quoted else []
    around = {key + step for key in seeds for step in range(-REACH, REACH + 1)}
    return _lines(view, around - {only.asking}), weights


def _narrowing(
    view: IndexView, users: Iterable[str], spans: list[tuple[float, float]]
) -> list[str]:
    terms = [_any_of(tags)] if (tags := list(map(user_tag, users))) else []
    if spans:
        first, last = view.mark("span", [0, 0])
        clipped = [(max(start, first), min(end, last)) for start, end in spans]
        days = [tag for start, end in clipped if start <= end for tag in time_tags(start, end)]
        terms.append(_any_of(days or [""]))
    return terms


def _any_of(words: Iterable[str]) -> str:
    return f"({' OR '.join(map(phrase, dict.fromkeys(words)))})"


def _seeds(
    view: IndexView,
    weights: Mapping[str, float],
    frequency: Mapping[str, int],
    terms: list[str],
    count: int,
) -> list[int]:
    """By the weightiest words that the allowance covers; of one too common, the newest lines."""
    scores: Scores = {}
    left = MOST_POSTINGS // 4 if terms else MOST_POSTINGS
    for word, weight in weights.items():
        if left <= 0:
            break
        too_common = frequency[word] > (MOST_POSTINGS if terms else left)
        if too_common and len(scores) >= count:
            continue
        keys = _keys(view, [phrase(word), *terms], left)
        left -= len(keys)
        for key in keys:
            scores[key] = scores.get(key, 0) + weight
    followers = [key for key in scores if key - 1 in scores]
    near = {
        key: scores[key] + SEED_NEIGHBOUR * (scores.get(key - 1, 0) + scores.get(key + 1, 0))
        for key in {*followers, *(key - 1 for key in followers)}
    }
    return [key for key, _ in best(scores | near, count)]


def _keys(view: IndexView, terms: list[str], limit: int) -> list[int]:
    """As one array, since a row for each would take twice as long."""
    (array,) = view.db.execute(
        "SELECT json_group_array(key) FROM "
        "(SELECT rowid AS key FROM entries WHERE entries MATCH ? ORDER BY rowid DESC LIMIT ?)",
        [" AND ".join(terms), limit],
    ).fetchone()
    keys: list[int] = json.loads(array)
    return keys


def _lines(view: IndexView, keys: Iterable[int]) -> list[Line]:
    rows = view.db.execute(
        "SELECT key, time, user, id, reply_to, asks, tells_time, words FROM lines "
        "JOIN entries ON entries.rowid = key "
        "WHERE key IN (SELECT value FROM json_each(?)) ORDER BY key",
        [json.dumps(list(keys))],
    )
    return list(map(Line._make, rows))
