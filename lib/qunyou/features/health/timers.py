from qunyou.features.health import plugin
from qunyou.features.health.outside import Messenger
from qunyou.features.health.watch import watch
from qunyou.plugin import Bot

plugin.every(30)(watch)


@plugin.every(10)
def tell_outside(bot: Bot) -> None:
    bot.shared(Messenger).deliver()
