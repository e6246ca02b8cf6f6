from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches

from qunyou.features.tools import api, plugin
from qunyou.plugin import Bot, ChatId, Finding

SEE = "`qunyou tools` lists them all."


@plugin.check
def tools_have_what_they_need(bot: Bot, online: bool) -> Iterator[Finding]:
    """The usual chat in full; of those whose choice differs, what they ask for by name."""
    usual = api.usual_chat(bot)
    tools = api.tools_in(bot, usual)
    yield Finding("tools", "ok", f"{sum(tool.offered for tool in tools)} offered in {usual}")
    named = bot.chat(usual).settings.tools.enabled
    lacking = defaultdict(list)
    for tool in tools:
        if tool.wanted and not tool.offered and tool.name not in named:
            lacking[tool.why_not].append(tool.name)
    for why, names in lacking.items():  # Nobody asked for these, so nothing is wrong.
        yield Finding("tools", "ok", f"{', '.join(names)} not offered: {why}")
    chats = [*sorted(bot.chats(), key=lambda chat: chat.id.is_group), bot.chat(usual)]
    for chat in {repr(chat.settings.tools): chat.id for chat in chats}.values():
        yield from _named_in(bot, chat)


def _named_in(bot: Bot, chat: ChatId) -> Iterator[Finding]:
    tools, choice = {t.name: t for t in api.tools_in(bot, chat)}, bot.chat(chat).settings.tools
    for name in dict.fromkeys([*choice.enabled, *choice.disabled]):
        tool = tools.get(name)
        if tool and tool.wanted and not tool.offered:
            yield Finding(f"tool {name}", "warning", f"in {chat}, {tool.why_not}", SEE)
        # An MCP server's tools are known only once it is connected.
        elif not (tool or name in ("default", "all") or name.startswith("mcp_") or "*" in name):
            nearest = "".join(
                f"Did you mean {each}? " for each in get_close_matches(name, tools, 1)
            )
            yield Finding(f"tool {name}", "warning", "there is no such tool", nearest + SEE)
