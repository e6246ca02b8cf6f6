from collections.abc import Iterator

from qunyou.features.web import plugin
from qunyou.features.web.choosing import needs_search, search_service
from qunyou.features.web.settings import WebSettings
from qunyou.plugin import Bot, Finding


@plugin.check
def search_has_what_it_needs(bot: Bot, online: bool) -> Iterator[Finding]:
    findings = {}
    for chat in bot.chats():
        if service := search_service(chat):
            findings[service] = Finding("web search", "ok", service)
        elif chat.config(WebSettings).search != "auto" and (why := needs_search(chat)):
            findings[why] = Finding("web search", "warning", why, "Set that, or choose another.")
    yield from findings.values()
