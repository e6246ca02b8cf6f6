"""Pictures that the model asks for. Replies with code or tables need no tool."""

from typing import TYPE_CHECKING

from qunyou.features.render import plugin
from qunyou.outbound import attachments
from qunyou.plugin import Chat, Turn

if TYPE_CHECKING:
    from qunyou.features.render.drawing import Drawing

SENT = "图发出去了，不用再重复内容。"


def _drawing(chat: Chat) -> "Drawing":
    from qunyou.features.render.drawing import Drawing

    return chat.bot.shared(Drawing)


def _needs_a_font(chat: Chat) -> str | None:
    return _drawing(chat).problem()


@plugin.tool(default=False, ability="image", needs=_needs_a_font, seconds=60)
def text_to_image(turn: Turn, markdown: str) -> str:
    """把 Markdown（可含表格、代码）排成图片发出。"""
    text = turn.chat.bot.outbound.clean(turn.chat.id, markdown)
    turn.send(parts=[attachments.image(_drawing(turn.chat).bubble(turn.chat, text))])
    return SENT


@plugin.tool(default=False, ability="image", needs=_needs_a_font, seconds=60)
def mind_map(turn: Turn, outline: str) -> str:
    """画思维导图发出。outline 是 Markdown：一个 # 标题，加分层的列表。"""
    text = turn.chat.bot.outbound.clean(turn.chat.id, outline)
    png = _drawing(turn.chat).mind_map(turn.chat, text)
    turn.send(parts=[attachments.image(png, "[思维导图]")])
    return SENT
