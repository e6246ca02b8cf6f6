from collections.abc import Iterator

from qunyou.errors import UsageError
from qunyou.features.persona import api, plugin
from qunyou.plugin import Bot, Finding


@plugin.check
def personas_can_be_read(bot: Bot, online: bool) -> Iterator[Finding]:
    config = bot.config.current
    for name in sorted({each.persona for each in (config.general, *config.chats.values())}):
        try:
            size = len(api.read(bot.home, name).text)
        except UsageError as error:
            yield Finding(f"persona {name}", "failure", str(error), "Mend it, or choose another.")
        else:
            yield Finding(f"persona {name}", "ok", f"{size:,} characters")
