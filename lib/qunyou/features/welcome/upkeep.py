from collections.abc import Iterator

from qunyou.errors import QunyouError
from qunyou.features.welcome import WelcomeSettings, plugin
from qunyou.features.welcome.picture import read_picture
from qunyou.plugin import Bot, Finding


@plugin.check
def pictures_can_be_read(bot: Bot, online: bool) -> Iterator[Finding]:
    config = bot.config.current
    sections = (each.of(WelcomeSettings) for each in (config.general, *config.chats.values()))
    for name in sorted({each.image for each in sections if each.enabled and each.image}):
        try:
            read_picture(bot.home, name)
        except QunyouError as error:
            yield Finding("welcome", "warning", str(error), "Give a JPEG, PNG, GIF or WebP file.")
