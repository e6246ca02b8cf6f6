"""Focus, fading and cold: how closely it listens after it has spoken."""

import math
from datetime import datetime
from functools import lru_cache

from qunyou.features.attention.state import Move


def talk_value(move: Move) -> float:
    if not move.trigger.talk_schedule:
        return move.trigger.talk_value
    return move.trigger.talk_value_at(datetime.fromtimestamp(move.now, move.rules.zone))


def lines_per_check(move: Move) -> int:
    """How many counted lines it takes to ask the gate; 0 if no number does."""
    state = move.state
    fading = move.now < state.fading_until
    if move.now < state.focus_until or (fading and move.trigger.fading_each_line):
        return 1
    return _lines_for(talk_value(move) * (2 if fading else 1))


@lru_cache(maxsize=64)
def _lines_for(value: float) -> int:
    return math.ceil(1 / max(value, 1e-6) - 1e-9) if value else 0


def spoke(move: Move) -> None:
    state, trigger, now = move.state, move.trigger, move.now
    if now >= state.fading_until:
        state.focus_replies = 0
    if state.focus_replies < trigger.focus_replies and now >= state.no_focus_until:
        state.refusals, state.focus_until = 0, now + trigger.focus_seconds
        state.fading_until = state.focus_until + trigger.fading_seconds


def joined_in(move: Move) -> None:
    """Its line may be heard of before or after this; the outcome is the same."""
    spoke(move)
    move.state.focus_replies += 1
    if move.state.focus_replies >= move.trigger.focus_replies:
        _fade(move, move.trigger.fading_seconds)
    mind_the_cap(move)


def refused(move: Move) -> None:
    if move.now < move.state.focus_until:
        move.state.refusals += 1
        if move.state.refusals >= move.trigger.focus_refusals:
            _fade(move, move.trigger.fading_seconds)


def mind_the_cap(move: Move) -> None:
    if move.state.tally.in_burst(move.now) >= move.trigger.replies_per_10_minutes:
        move.state.no_focus_until = move.now + move.trigger.capped_fading_seconds
        _fade(move, 0)


def _fade(move: Move, seconds: float) -> None:
    state = move.state
    state.focus_until, state.fading_until = 0, max(move.now + seconds, state.no_focus_until)
