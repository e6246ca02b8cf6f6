"""How unusual each word is in small talk, in nats: minus the log of its share of all words."""

import math
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from qunyou.search import fold, words
from qunyou.search.english import STOP_WORDS

# The words counted for jieba's dictionary. It was made from news, and so knows too little of chat.
CORPUS_WORDS = 60e6
FILLER, EVERYDAY, RAREST = 4.0, 6.0, 15.0

CHINESE = re.compile("[\u3400-\u9fff]")
_RUNS = re.compile(r"[\u3400-\u9fff]+|[^\W_\u3400-\u9fff]+(?:['’]\w+)?")


class Word(NamedTuple):
    text: str
    # As the index has it: of an English word, its stem.
    term: str
    surprise: float

    @property
    def is_spaced(self) -> bool:
        return self.term < "\u3040"


@lru_cache(maxsize=4096)
def cut(text: str) -> tuple[Word, ...]:
    import rjieba

    text, found = fold(text), []
    stands_out = bool(CHINESE.search(text)) or len(text.split()) == 1
    for run in _RUNS.findall(text):
        for word in rjieba.cut(run, False) if CHINESE.match(run) else [run]:
            term = word if word >= "\u3040" else next(iter(words(word)), "not")
            found.append(Word(word, term, _surprise(word, term, stands_out)))
    return tuple(found)


@cache
def _everyday() -> frozenset[str]:
    listed = Path(__file__).with_name("everyday_words.txt").read_text(encoding="utf-8").split()
    return frozenset(words(word)[0] if word.isascii() else word for word in listed)


def _surprise(word: str, term: str, stands_out: bool) -> float:
    """Latin letters have no dictionary: they go by length, and `stand_out` among Chinese."""
    import rjieba

    if term in STOP_WORDS:
        return FILLER
    if term in _everyday():
        return EVERYDAY
    if CHINESE.match(word):
        # For a word of its dictionary, this is one more than its count.
        return min(math.log(CORPUS_WORDS / max(rjieba.suggest_freq(word), 1)), RAREST)
    if word.isdigit():
        return min(4 + 2.5 * len(word), RAREST)
    return min(6 + 3 * len(word), RAREST) if stands_out else min(6 + len(word) / 2, 11)
