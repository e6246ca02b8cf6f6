from collections.abc import Iterator

from qunyou.extras import missing_extra
from qunyou.features.render import plugin
from qunyou.features.render.drawing import Drawing
from qunyou.plugin import Bot, Finding


@plugin.check
def chinese_can_be_drawn(bot: Bot, online: bool) -> Iterator[Finding]:
    drawing = bot.shared(Drawing)
    if not missing_extra("render") and (typeface := drawing.typeface()):
        yield Finding("fonts", "ok", typeface.family)
    else:
        yield Finding("fonts", "warning", "code and tables go as text", drawing.problem() or "")
