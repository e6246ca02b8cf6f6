"""English words, reduced to what their forms have in common."""

import re
from functools import lru_cache

_INFLECTION = re.compile(r"(.*[aeiouy].*?)(?:ing|(?<!e)ed)")
_DERIVATION = re.compile(r"(.{4,}?)(?:ation|ment|ness|ful|ion|ate|ive|ity|ly|al|er)")


@lru_cache(maxsize=8192)
def stem(word: str) -> str:
    """The same for hike, hikes, hiked and hiking. Not itself a word."""
    if len(word) <= 2 or not (word.isascii() and word.isalpha()):
        return word
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    if match := _INFLECTION.fullmatch(word):
        word = match[1]
        if len(word) > 3 and word[-1] == word[-2] and word[-1] not in "lsz":
            word = word[:-1]
    if match := _DERIVATION.fullmatch(word):
        word = match[1]
    if len(word) > 3:
        word = word.removesuffix("e")
    return word[:-1] + "i" if word.endswith("y") else word


_FILLER = """
a about after again all also am an and any are as at be because been before being both but by can
could did do does doing during each for from had has have having he her here hers him his how i if
in into is it its just me might more most much my no nor of off on once only or other our out over
she should so some such than that the their them then there these they this those through to too
until up very was we were what when where which while who whom whose why will with would you your
"""
STOP_WORDS = frozenset(map(stem, _FILLER.split()))
