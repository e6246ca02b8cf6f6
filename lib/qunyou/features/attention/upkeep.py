"""Checks. There is nothing to forget: attention.json holds only times and counts."""

from collections.abc import Iterator

from qunyou.errors import DamagedFile
from qunyou.features.attention import plugin
from qunyou.features.attention.settings import TriggerSettings
from qunyou.features.attention.stored import load_tally
from qunyou.plugin import Bot, Finding


@plugin.check
def can_join_in(bot: Bot, online: bool) -> Iterator[Finding]:
    listening = [c for c in bot.chats() if c.id.is_group and c.config(TriggerSettings).listens]
    problems = []
    for chat in listening:
        try:
            load_tally(chat)
        except DamagedFile as damage:
            remedy = "Until then it speaks there only when addressed."
            problems.append(Finding(f"joining in, {chat}", "failure", str(damage), remedy))
    if ungated := [chat for chat in listening if not bot.models.targets("gate", chat.id)]:
        detail = f"{len(ungated)} group(s), such as {ungated[0]}, have no model for the gate"
        problems.append(Finding("joining in", "warning", detail, "Set models.chat or models.gate."))
    if listening:
        yield from problems or [Finding("joining in", "ok", f"{len(listening)} group(s)")]
