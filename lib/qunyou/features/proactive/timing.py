"""How long to wait. Each wait is drawn once, and stored as `next_allowed_time`."""

import random
import statistics
from dataclasses import replace

from qunyou.features.proactive import weibull
from qunyou.features.proactive.rules import Rules
from qunyou.features.proactive.settings import ProactiveSettings, in_seconds
from qunyou.features.proactive.state import DAY, HOUR, KEPT, MINUTE, Cycle, State
from qunyou.store.logs import warn_once

DELAYS_TO_ADAPT = 5
MORNING_SPREAD = 90 * MINUTE
# Half a day short of a fortnight, which leaves room to sit out a night.
CHECK_IN_DAYS = (8, 13.5)
FIRST_RETRY, LONGEST_RETRY = 15 * MINUTE, 6 * HOUR
MOST_DOUBLINGS = 20


def plain_range(state: State, rules: Rules) -> tuple[float, float]:
    """The wait in seconds, before fatigue and back-off."""
    settings, delays = rules.settings, state.reply_interval_history[-KEPT:]
    if rules.timing == "weibull":
        return settings.min_minutes * MINUTE, settings.max_minutes * MINUTE
    if rules.timing == "window":
        return in_seconds(settings.window_hours, HOUR)
    low, high = in_seconds(settings.adaptive_minutes, MINUTE)
    if len(delays) < DELAYS_TO_ADAPT:
        return low, high
    _, median, upper = statistics.quantiles(delays, n=4, method="inclusive")
    return max(min(0.8 * median * MINUTE, DAY), low), max(min(upper * MINUTE, DAY), high)


def distribution(settings: ProactiveSettings) -> weibull.Weibull | None:
    low, high = settings.min_minutes * MINUTE, settings.max_minutes * MINUTE
    return weibull.solve(low, high, settings.shape, settings.mean_ratio)


def no_solution(settings: ProactiveSettings) -> str:
    return (
        f"no Weibull of shape {settings.shape:g} over {settings.min_minutes:g}–"
        f"{settings.max_minutes:g} minutes has a mean_ratio of {settings.mean_ratio:g}, "
        "so the wait is the midpoint. Lower proactive.mean_ratio, or widen the range."
    )


def draw_wait(state: State, rules: Rules, since: float, rng: random.Random) -> float:
    low, high = plain_range(state, rules)
    if rules.timing != "weibull":
        wait = rng.uniform(low, high)
    elif solved := distribution(rules.settings):
        wait = solved.draw(rng)
    else:
        warn_once(no_solution(rules.settings))
        wait = (low + high) / 2
    if rules.timing == "adaptive":
        lately = sum(time > since - DAY for time in state.send_history)
        wait = _grown(wait, 1 + rules.settings.fatigue * lately)
    if state.unanswered_count:
        least = rng.uniform(*in_seconds(rules.settings.backoff_hours, HOUR))
        wait = max(wait, _grown(least, _doubled(state.unanswered_count)))
    return wait


def keep_time(state: State, rules: Rules, now: float) -> None:
    """Draw the cycle's wait if it has none, and move one that has run out at a bad time."""
    cycle = state.cycle or state.start_cycle(state.last_known or now)
    if state.next_allowed_time is None or cycle.drawn_under not in ("", rules.digest):
        _draw(state, cycle, rules)
    if cycle.until <= now and (rules.is_quiet(now) or rules.is_capped(state, now)):
        _store(state, cycle, _placed(state, rules, now, _chance(state, cycle.until)))
    if not cycle.deadline and rules.timing == "weibull":
        cycle.deadline = cycle.started + plain_range(state, rules)[1]


def let_stand(state: State, time: float, now: float) -> None:
    """Take another program's time for this cycle's."""
    cycle = state.cycle or state.start_cycle(state.last_known or now)
    state.next_allowed_time = cycle.until = time
    cycle.drawn_under = ""


def put_off(state: State, cycle: Cycle, rules: Rules, now: float) -> None:
    """Wait anew from now, twice as long as the time before."""
    cycle.put_off += 1
    cycle.waits_from = now
    _draw(state, cycle, rules)


def may_defer(cycle: Cycle, now: float) -> bool:
    return not cycle.deferred and now + 1 < cycle.deadline


def defer(state: State, cycle: Cycle, rules: Rules, now: float) -> None:
    """`weibull`: draw again, given that the wait is longer than it has been so far."""
    longest = cycle.deadline - cycle.started
    shortest = min(max(now + 1 - cycle.started, plain_range(state, rules)[0]), longest)
    if solved := distribution(rules.settings):
        wait = replace(solved, low=shortest, high=longest).draw(_chance(state, now))
    else:
        wait = (shortest + longest) / 2
    cycle.deferred, cycle.drawn_under = True, rules.digest
    _store(state, cycle, min(cycle.started + wait, cycle.deadline))


def back_off(state: State, cycle: Cycle, rules: Rules, now: float) -> None:
    """After a failure, so that a dead model or route isn't tried on every tick."""
    state.failures += 1
    retry = now + min(FIRST_RETRY * _doubled(state.failures), LONGEST_RETRY)
    retry = _placed(state, rules, retry, _chance(state, now))
    cycle.drawn_under, cycle.failed = rules.digest, True
    # A forced opener may fail long before the wait is over.
    _store(state, cycle, max(retry, cycle.until))


def check_in_time(state: State) -> float:
    last = state.last_message_time or (state.cycle.started if state.cycle else 0)
    return last + _chance(state, "check-in", last).uniform(*CHECK_IN_DAYS) * DAY


def _draw(state: State, cycle: Cycle, rules: Rules) -> None:
    rng = _chance(state, cycle.waits_from, cycle.put_off, rules.settings.wait_digest)
    wait = _grown(draw_wait(state, rules, cycle.waits_from, rng), _doubled(cycle.put_off))
    cycle.drawn_under, cycle.failed = rules.digest, False
    _store(state, cycle, _placed(state, rules, cycle.waits_from + wait, rng))


def _placed(state: State, rules: Rules, when: float, rng: random.Random) -> float:
    """The time itself, or else a random one soon after the first morning that may have it."""
    if not (rules.is_quiet(when) or rules.is_capped(state, when)):
        return when
    morning = rules.next_morning(when)
    while rules.is_capped(state, morning):
        morning = rules.next_morning(morning)
    offset = rng.uniform(0, MORNING_SPREAD)
    while rules.is_quiet(morning + offset):  # Its day may be shorter than the spread.
        offset /= 2
    return morning + offset


def _store(state: State, cycle: Cycle, until: float) -> None:
    state.next_allowed_time = cycle.until = until


def _chance(state: State, *occasion: object) -> random.Random:
    return random.Random(repr([state.seed, *(str(each).removesuffix(".0") for each in occasion)]))


def _doubled(times_running: int) -> int:
    return 1 << min(max(times_running - 1, 0), MOST_DOUBLINGS)


def _grown(wait: float, factor: float) -> float:
    """Growth stops at a day, but doesn't shorten a wait that was set to be longer."""
    return max(wait, min(wait * factor, DAY))
