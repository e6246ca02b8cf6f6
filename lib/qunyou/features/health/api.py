"""What was spent, which endpoints are in use, and trying the routes of alerts."""

from qunyou.errors import QunyouError
from qunyou.features.health.outside import title_of
from qunyou.features.health.routes import routes_of
from qunyou.features.health.spending import Spending, Total, spending
from qunyou.features.health.watch import LOW_DISK_BYTES, endpoints
from qunyou.plugin import Bot

__all__ = ["LOW_DISK_BYTES", "Spending", "Total", "endpoints", "spending", "try_alerts"]


def try_alerts(bot: Bot) -> dict[str, str]:
    """Send a trial by each route outside QQ. For each, why it failed; empty if it didn't."""
    failures = {}
    for name, route in routes_of(bot).items():
        try:
            route(title_of(bot), "这是一条测试告警。能看到它，QQ 掉线时也能通知到你。")
        except QunyouError as error:
            failures[name] = str(error)
        else:
            failures[name] = ""
    return failures
