"""Is this line meant for the bot? Each signal that holds adds its points."""

from typing import NamedTuple

from qunyou.decisions import declare
from qunyou.features.attention.cues import has_name, is_question, keywords, opens_with_reaction
from qunyou.features.attention.threads import FRESH_SECONDS, NO_REMARK, TOLD_SECONDS, Line, Threads

LIKELY_POINTS = 5
CLOSE_LINES = 3
SHORT_QUESTION = 6


class Signal(NamedTuple):
    phrase: str
    points: int


def _signal(points: int, phrase: str, chinese: str) -> Signal:
    return Signal(declare(phrase, chinese)(), points)


NAMED = _signal(3, "has its name", "提到了我的名字")
NAMED_FIRST = _signal(2, "opens with its name", "开头就是我的名字")
PARTNER = _signal(2, "from someone talking with it", "对方正在和我聊")
SHARED_WORD = _signal(2, "takes up a word of its own", "接了我话里的词")
TOLD = _signal(1, "from someone it spoke to lately", "我不久前跟对方说过话")
THEIR_TURN = _signal(1, "their first line since it spoke", "是对方在我之后的第一句")
ASKED = _signal(1, "it had asked them something", "我刚问了对方一句")
NEXT = _signal(1, "the very next line", "紧接着我的话")
CLOSE = _signal(1, "within three lines of its own", "离我的话不到三句")
REACTION = _signal(1, "opens with a reaction", "开头像是在应我")
ASKS_BACK = _signal(1, "a short question back", "像是在追问")
NEW_QUESTION = _signal(-2, "a bystander's own question", "是旁人另起的问题")
FOR_ANOTHER = _signal(-2, "names or quotes someone else", "是在对别人说")
_NEVER_TOLD = (NO_REMARK, True)


def signals_in(threads: Threads, line: Line, name: str) -> list[Signal]:
    """For a line that doesn't plainly address the bot. `name` is the bot's, case-folded."""
    found = []
    if name in line.text and has_name(line.text, name):
        found = [NAMED, NAMED_FIRST] if line.text.startswith(name) else [NAMED]
    if found or line.time - threads.remark.time < TOLD_SECONDS:
        found += _from_the_thread(threads, line)
    return found + _from_the_wording(line, found) if found else found


def is_likely(signals: list[Signal]) -> bool:
    return sum([each.points for each in signals]) >= LIKELY_POINTS


def _from_the_thread(threads: Threads, line: Line) -> list[Signal]:
    found, now = [], line.time
    to_them, answered = threads.told.get(line.user, _NEVER_TOLD)
    fresh, told = now - threads.remark.time < FRESH_SECONDS, now - to_them.time < TOLD_SECONDS
    if not line.to and threads.is_with_bot(line.user, now):
        found.append(PARTNER)
    if told:
        found.append(TOLD)
    if (told and not answered) or (fresh and line.user not in threads.since):
        found.append(THEIR_TURN)
    if told and not answered and to_them.is_question:
        found.append(ASKED)
    if fresh and len(threads.since) < CLOSE_LINES:
        found += [CLOSE] if threads.since else [CLOSE, NEXT]
    words = threads.remark.words if fresh else NO_REMARK.words
    if told and to_them.words:
        words |= to_them.words
    if words and not words.isdisjoint(keywords(line.text)):
        found.append(SHARED_WORD)
    return found


def _from_the_wording(line: Line, so_far: list[Signal]) -> list[Signal]:
    found = [FOR_ANOTHER] if line.to else []
    if THEIR_TURN in so_far and opens_with_reaction(line.text):
        found.append(REACTION)
    if is_question(line.text):
        if len(line.text) <= SHORT_QUESTION:
            found += [ASKS_BACK] if NEXT in so_far else []
        elif PARTNER not in so_far and NAMED not in so_far and REACTION not in found:
            found.append(NEW_QUESTION)
    return found
