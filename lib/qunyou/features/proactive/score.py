"""The seven factors."""

from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from qunyou.features.proactive.rules import Rules
from qunyou.features.proactive.state import MINUTE, State
from qunyou.features.proactive.timing import plain_range

NEUTRAL = 0.5
_PATIENCE = (1, 0.7, 0.4, 0.1)
# Each holds up to the bound beside it.
_BY_HOUR = ((7, 0), (9, 0.3), (12, 0.7), (14, 0.9), (18, 0.6), (21, 0.8), (23, 0.4))
_BY_PACE = ((0.3, 0.1), (0.7, 0.4), (1.5, 0.8))


@dataclass(frozen=True)
class Factor:
    name: str
    weight: float
    value: float

    @property
    def points(self) -> float:
        return self.weight * self.value


@dataclass(frozen=True)
class Score:
    factors: tuple[Factor, ...]
    threshold: float

    @property
    def total(self) -> float:
        # Rounded, so that a total that equals the threshold on paper does so here.
        return round(sum(factor.points for factor in self.factors), 9)

    @property
    def passes(self) -> bool:
        return self.total >= self.threshold


def score(
    state: State, rules: Rules, now: float, *, has_news: bool, vitality: float = NEUTRAL
) -> Score:
    hour = rules.local(now).hour
    values = {
        "cooldown": _cooldown(state, rules, now),
        "activity": _activity(state, rules, now),
        "patience": _PATIENCE[min(state.unanswered_count, len(_PATIENCE) - 1)],
        "time": next((value for bound, value in _BY_HOUR if hour < bound), 0),
        "info": float(has_news),
        "vitality": vitality,
        "rhythm": _rhythm(state),
    }
    weights = rules.settings.weights
    factors = (Factor(name, getattr(weights, name), value) for name, value in values.items())
    return Score(tuple(factors), rules.threshold)


def _share(part: float, whole: float) -> float:
    return min(max(part / whole, 0), 1) if whole else 1


def _cooldown(state: State, rules: Rules, now: float) -> float:
    if not state.last_message_time:
        return 1
    return _share(now - state.last_message_time, plain_range(state, rules)[1])


def _activity(state: State, rules: Rules, now: float) -> float:
    if not state.last_user_message_time:
        return 1
    active = rules.settings.active_seconds
    return _share(now - state.last_user_message_time - active, active)


def _rhythm(state: State) -> float:
    delays, openers = state.reply_interval_history, state.send_history
    if len(delays) < 3 or len(openers) < 2:
        return NEUTRAL
    gap = fmean(later - earlier for earlier, later in pairwise(openers[-6:])) / MINUTE
    delay = fmean(delays[-5:])
    return next((value for bound, value in _BY_PACE if gap < bound * delay), 0.6)
