"""The real rules on a simulated clock. No model is asked: each opener they allow goes out."""

import heapq
import itertools
from collections.abc import Callable, Iterable
from datetime import datetime

from qunyou.features.proactive import timing
from qunyou.features.proactive.judging import Scene, judge
from qunyou.features.proactive.rules import Rules
from qunyou.features.proactive.state import MINUTE, OPENER, State
from qunyou.messages import Message

TICK = 5 * MINUTE

# Given an opener's time, the messages that it brings about.
Reaction = Callable[[datetime], Iterable[Message]]


def simulate(
    rules: Rules,
    messages: Iterable[Message],
    start: datetime,
    end: datetime,
    *,
    seed: int = 0,
    react: Reaction = lambda _: (),
) -> list[datetime]:
    """When it would speak first. Openers among the messages are left out."""
    state, order, openers = State(seed=seed), itertools.count(), []
    lines = (line for line in messages if not line.cause.startswith(OPENER))
    coming = sorted((line.time.timestamp(), next(order), line) for line in lines)
    for now in range(int(start.timestamp()), int(end.timestamp()) + 1, TICK):
        while coming and coming[0][0] <= now:
            state.take_in(heapq.heappop(coming)[2], in_group=rules.in_group)
        if now < (state.next_allowed_time or 0):
            continue
        timing.keep_time(state, rules, now)
        if judge(state, rules, Scene(now)).speak:
            state.count_opener("", now, rules.day(now), "")
            openers.append(rules.local(now))
            for line in react(openers[-1]):
                heapq.heappush(coming, (line.time.timestamp(), next(order), line))
    return openers
