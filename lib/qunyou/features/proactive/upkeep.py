from collections.abc import Iterator
from pathlib import Path

from qunyou.errors import DamagedFile
from qunyou.features.proactive import plugin, timing
from qunyou.features.proactive.hearing import state_file
from qunyou.features.proactive.outlook import is_switched_on
from qunyou.features.proactive.rules import Rules
from qunyou.networks import Refused
from qunyou.networks.hermes.program import HermesProgram
from qunyou.plugin import Bot, Chat, ChatId, Erasure, Finding


@plugin.check
def speaking_first_can_work(bot: Bot, online: bool) -> Iterator[Finding]:
    chats = list(filter(is_switched_on, bot.chats()))
    files: dict[Path, Chat] = {}
    problems = [problem for chat in chats for problem in _problems(chat, files)]
    yield from problems
    if chats and not problems:
        yield Finding("speaking first", "ok", f"on in {len(chats)} of the chats")
    if any(chat.id.kind == "hermes" for chat in chats):
        try:
            yield Finding("hermes", "ok", str(HermesProgram(bot.config).find()))
        except Refused as refusal:
            detail, _, remedy = str(refusal).partition(". ")
            yield Finding("hermes", "failure", detail, remedy)


def _problems(chat: Chat, files: dict[Path, Chat]) -> Iterator[Finding]:
    subject, rules = f"speaking first in {chat}", Rules.of(chat.settings, chat.id)
    file = state_file(chat, rules)
    if (other := files.setdefault(file.path, chat)) is not chat:
        yield Finding(subject, "failure", f"{other} uses {file.path} too", "Give each its own.")
    try:
        state = file.read()
    except DamagedFile as damage:
        yield Finding(subject, "failure", str(damage), "Mend that file, or delete it.")
        return
    if state.failures:
        remedy = f"`qunyou tick --force --chat {chat}` tries now, and shows the cause."
        yield Finding(subject, "warning", f"openers failed in a row: {state.failures}", remedy)
    if rules.timing == "weibull" and not timing.distribution(rules.settings):
        detail, _, remedy = timing.no_solution(rules.settings).rpartition(". ")
        yield Finding(subject, "warning", detail, remedy)


@plugin.forget
def forget_what_was_raised(bot: Bot, erasure: Erasure) -> None:
    """Openers, topics and nudges may quote the person. What keeps it from nagging stays."""
    for chat in map(bot.chat, {*map(ChatId.parse, erasure.seqs), ChatId("private", erasure.user)}):
        file = state_file(chat, Rules.of(chat.settings, chat.id))
        if not (erasure.reaches(chat.id) and file.path.exists()):
            continue
        with file.edit() as state:
            state.last_active_message, state.recent_openers, state.nudges = "", [], []
            if state.today:
                state.today.topics = []
            if state.attempt:
                state.attempt.topic = ""
            if not chat.id.is_group:
                state.reply_interval_history = []
