"""Joining a chain of members who all send the same text."""

import re

from qunyou.features.attention import focus, reasons
from qunyou.features.attention.events import Decided, Repeat
from qunyou.features.attention.state import Move
from qunyou.features.attention.threads import BOT, Line
from qunyou.outbound.redaction import has_blocked_word, redact

# What another bot may take for a command; a mention; a link; a stand-in such as [图片].
_UNSAFE = re.compile(r"^[#＃/／!！.。$%*~>\\-]\s*[^\W\d]|[@＠]|://|\w[.．][a-zA-Z]{2}|\[.*\]")


def follow_chain(move: Move, line: Line) -> str:
    """Join in if this line makes a chain and the dice allow. Returns why it is dealt with."""
    state, trigger = move.state, move.trigger
    window = state.threads.lines[-trigger.repeat_lines :]
    texts = [each.text for each in window]
    if state.chain and state.chain not in texts:
        state.chain = ""
    if line.text == state.chain:
        return reasons.IN_CHAIN() if state.chain_joined else ""
    if texts.count(line.text) < trigger.repeat_people:
        return ""
    people = {each.user for each in window if each.text == line.text}
    if len(people) < trigger.repeat_people or BOT in people or state.speaking:
        return ""
    state.chain, state.chain_joined = line.text, False
    too_soon = move.now - state.tally.last_repeat < trigger.repeat_gap_seconds
    if too_soon or not (focus.talk_value(move) and _is_safe(move, line)):
        return ""
    if move.rng.random() >= trigger.repeat_chance:
        return ""
    state.chain_joined = True
    tally = state.tally.with_reply(move.now, state.seq, move.rules.zone)
    state.tally = tally._replace(last_repeat=move.now)
    focus.mind_the_cap(move)
    move.drop_everything()
    why = reasons.CHAIN(people=len(people))
    move.actions += [Decided("wake", "repeat", [why], line.message), Repeat(line.message)]
    return why


def _is_safe(move: Move, line: Line) -> bool:
    text, settings = line.message.text, move.rules.settings
    return not (
        len(text) > move.trigger.repeat_characters
        or line.message.segments
        or _UNSAFE.search(text)
        or has_blocked_word(text, settings.all_blocked_words)
        or redact(text, settings.redact, settings.owners) != text
    )
