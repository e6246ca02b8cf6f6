"""The tick's step."""

import logging
from datetime import timedelta

from qunyou.features.proactive import plugin
from qunyou.features.proactive.hearing import state_file
from qunyou.features.proactive.judging import Scene, judge
from qunyou.features.proactive.outlook import Surroundings, advance, is_switched_on, look
from qunyou.features.proactive.rules import Rules
from qunyou.features.proactive.state import MINUTE, State
from qunyou.plugin import Chat, JobRun

log = logging.getLogger(__name__)


@plugin.job(order=60)
def speak_first(run: JobRun) -> None:
    bot = run.bot
    chats = [chat for chat in run.chats() if run.only_chat or is_switched_on(chat)]
    if not chats and (run.dry_run or run.force):
        log.warning("no chat speaks first. Set proactive.enabled, or PROACTIVE_DELIVER_TARGET.")
    surroundings, began = Surroundings(bot), bot.clock.now()
    for chat in chats:
        with run.step(chat):
            # Slow models may take a tick over many chats into the quiet hours.
            now = run.now.timestamp() + (bot.clock.now() - began) // timedelta(minutes=1) * MINUTE
            rules = Rules.of(chat.settings, chat.id)
            state = state_file(chat, rules).read()
            scene = surroundings.scene(chat, rules, now, force=run.force)
            if run.dry_run:
                outlook = look(chat, state, rules, scene)
                run.report(outlook.as_text(), outlook.as_json())
            elif reason := _nothing_to_do(chat, state, rules, scene):
                run.report("", {"chat": str(chat), "action": "skip", "reason": reason})
            else:
                _tick(run, chat, rules, scene)


def _nothing_to_do(chat: Chat, state: State, rules: Rules, scene: Scene) -> str:
    """The reason, where it is the last tick's and nothing needs storing: no lock is taken."""
    before = state.model_dump()
    advance(chat, state, rules, scene.now)
    verdict = judge(state, rules, scene)
    same = verdict.reason == state.last_reason and state.model_dump() == before
    idle = not scene.switched_on or (same and not verdict.speak and not state.attempt)
    return verdict.reason if idle else ""


def _tick(run: JobRun, chat: Chat, rules: Rules, scene: Scene) -> None:
    from qunyou.features.proactive.speaking import Speaker, run_lock

    with run_lock(chat).attempt() as taken:
        if not taken:  # The listener is bringing up a nudge there.
            return
        outcome = Speaker(chat, rules, scene).tick()
    if outcome.action == "failed":
        run.failures.append(f"{chat}: {outcome.reason}")
    # A failure has had its line on standard error.
    shown = outcome.action != "failed" and (outcome.action != "skip" or run.force)
    text = f"{rules.local(scene.now):%Y-%m-%d %H:%M} {chat}: {outcome.action} ({outcome.reason})"
    data = {"chat": str(chat), "action": outcome.action, "reason": outcome.reason}
    run.report(text if shown else "", data)
