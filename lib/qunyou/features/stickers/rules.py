"""Which sticker fits, which to send, and which to let go. All pure."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from random import Random

from qunyou.features.stickers.shelf import Sticker
from qunyou.search import Scores, fold, query_words, rarity, words

CANDIDATES, JITTER = 5, 0.2
NEAR_THE_BEST = 0.1
NEAR_THE_BEST_BY_WORDS = 0.5
UNUSED_WEIGHT, LEAST_USE_WEIGHT = 1.5, 0.05
RESTS = ((timedelta(minutes=30), 0.2), (timedelta(hours=1), 0.5), (timedelta(hours=3), 0.8))

# In every description, and so about none.
_GENERIC = re.compile(
    "表情包|表情|图片|动图|一[个只张下点]|适合|表达|表示|时候|情绪|感觉|画面|用[于来]"
)
_NEGATED = re.compile(r"(?:[不没]|(?<![特告分区个级性离道识送])别)[很太]?\w")


def by_meaning(cosines: Mapping[int, float], least: float) -> Scores:
    floor = max(least, max(cosines.values(), default=0) - NEAR_THE_BEST)
    return {place: cosine for place, cosine in cosines.items() if cosine >= floor}


def by_words(query: str, stickers: Sequence[Sticker]) -> Scores:
    """Scores up to 1, by place: how much of the query each has, the rarer words weighing more.

    Not BM25, which would make favourites of the shortest descriptions.
    """
    wanted, said = query_words(_plain(query)), set(words(_plain(query)))
    # A shared character is no fit, unless it stands alone or is all that there is.
    telling = {word for word, weight in wanted.items() if weight == 1 or _NEGATED.match(word)}
    telling |= wanted.keys() & re.split(r"\W+", query)
    shared = [wanted.keys() & words(_plain(each.text)) for each in stickers]
    holders = Counter(word for each in shared for word in each)
    scores: Scores = {}
    for place, found in enumerate(shared):
        tags = (set(words(_plain(tag))) for tag in stickers[place].tags)
        if found and (not telling or found & telling or any(t and t <= said for t in tags)):
            scores[place] = sum(
                wanted[w] * rarity(holders[w], len(stickers)) for w in sorted(found)
            )
    top = max(scores.values(), default=0)
    return {p: score / top for p, score in scores.items() if score >= top * NEAR_THE_BEST_BY_WORDS}


def _plain(text: str) -> str:
    # Cut after a negation's first character, so that 不开心 doesn't hold 开心.
    return _NEGATED.sub(r"\g<0> ", _GENERIC.sub(" ", fold(text)))


def weight(sticker: Sticker, score: float, now: datetime) -> float:
    use = max(1 / (sticker.uses + 1), LEAST_USE_WEIGHT) if sticker.uses else UNUSED_WEIGHT
    since = now - sticker.last_used if sticker.last_used else timedelta.max
    return score**3 * use * next((factor for span, factor in RESTS if since < span), 1)


def draw(
    stickers: Sequence[Sticker], scores: Mapping[int, float], now: datetime, rng: Random
) -> Sticker | None:
    """One of the best few. Chance orders near-equals, or the same five would win for ever."""
    places = sorted(scores, key=lambda place: scores[place] + rng.uniform(0, JITTER))
    if not (places := places[-CANDIDATES:]):
        return None
    weights = [weight(stickers[place], max(scores[place], 0.01), now) for place in places]
    return stickers[rng.choices(places, weights)[0]]


def least_useful(stickers: Iterable[Sticker], now: datetime) -> list[Sticker]:
    """The collected ones, worst first: by uses for each day idle, so that a new one has time."""

    def usefulness(sticker: Sticker) -> float:
        idle = max(now - (sticker.last_used or sticker.added), timedelta())
        return (sticker.uses + 1) / (idle / timedelta(days=1) + 1)

    return sorted((s for s in stickers if s.origin and not (s.banned or s.missing)), key=usefulness)
