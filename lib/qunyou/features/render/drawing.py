"""From Markdown to a PNG that is fit to send."""

import base64
import contextlib
import tempfile
from dataclasses import asdict
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from qunyou.extras import missing_extra
from qunyou.features.render import markdown
from qunyou.features.render.fonts import CHINESE_FAMILIES, NO_FONT, without_emoji
from qunyou.features.render.settings import RenderSettings
from qunyou.images import BadImage, for_model
from qunyou.isolated import ChildFailed, isolated
from qunyou.isolated.typesetting import Typeface, find_typeface, typeset
from qunyou.networks import NetworkError
from qunyou.plugin import Bot, Chat, Refusal

SECONDS = 20
LONGEST_TEXT = 8000
MOST_LINES = 250
MOST_COLUMNS = 12
MOST_CELLS = 600
MOST_TOPICS = 120
LONGEST_TOPIC = 80
AVATAR_PIXELS = 96
LOOK_AGAIN = timedelta(minutes=10)
AVATAR_FRESH = timedelta(hours=1)
TEMPLATES = Path(__file__).parent / "templates"


class Drawing:
    """`bubble` and `mind_map` raise Refusal for what must go as text."""

    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._typefaces: dict[str, tuple[datetime, Typeface | None]] = {}
        self._avatar: tuple[datetime, bytes] | None = None

    def problem(self) -> str | None:
        """Why nothing can be drawn, with the remedy."""
        if remedy := missing_extra("render"):
            return remedy
        if self.typeface():
            return None
        if file := self._bot.settings.of(RenderSettings).font:
            return f"render.font: {file} is no font file with Chinese in it. Choose another."
        return NO_FONT

    def typeface(self) -> Typeface | None:
        name, now = self._bot.settings.of(RenderSettings).font, self._bot.now
        looked, found = self._typefaces.get(name, (now - LOOK_AGAIN, None))
        if not found and now - looked >= LOOK_AGAIN:
            file = self._bot.home.resolve(name).resolve() if name else None
            with contextlib.suppress(ChildFailed, TimeoutError):
                found = isolated(SECONDS, find_typeface, CHINESE_FAMILIES, file)
            self._typefaces[name] = now, found
        return found

    def bubble(self, chat: Chat, text: str) -> bytes:
        typeface = self._required_typeface()
        nodes = _read(chat, text, typeface)
        widths = [len(row["children"]) for row in _rows(nodes)]
        if max(widths, default=0) > MOST_COLUMNS or sum(widths) > MOST_CELLS:
            raise Refusal(f"表格最多 {MOST_COLUMNS} 列、{MOST_CELLS} 格。")
        avatar = list(self._own_avatar(chat))
        return _typeset("bubble", typeface, name=chat.settings.name, avatar=avatar, blocks=nodes)

    def mind_map(self, chat: Chat, text: str) -> bytes:
        typeface = self._required_typeface()
        topics = markdown.outline(_read(chat, text, typeface))
        if topics and not topics[0].children:  # A title, and the list under it.
            topics = [markdown.Topic(topics[0].text, topics[1:])]
        root = topics[0] if len(topics) == 1 else markdown.Topic("思维导图", topics)
        if not 1 < root.size <= MOST_TOPICS:
            raise Refusal(f"要一个标题加分层的列表，最多 {MOST_TOPICS} 项。")
        if _longest(root) > LONGEST_TOPIC:
            raise Refusal(f"每一项最多 {LONGEST_TOPIC} 字。")
        return _typeset("mind_map", typeface, root=asdict(root))

    def _required_typeface(self) -> Typeface:
        if missing_extra("render") or not (typeface := self.typeface()):
            raise Refusal("现在画不了图，用文字说吧。")
        return typeface

    def _own_avatar(self, chat: Chat) -> bytes:
        """Empty if there is none to be had; the bubble then shows an initial."""
        now = self._bot.now
        if not self._avatar or now - self._avatar[0] >= AVATAR_FRESH:
            small = self._avatar[1] if self._avatar else b""
            with contextlib.suppress(NetworkError, BadImage):
                url = for_model(chat.network.avatar(chat.self_id), AVATAR_PIXELS)
                small = base64.b64decode(url.partition(",")[2])
            self._avatar = now, small
        return self._avatar[1]


def _typeset(template: str, typeface: Typeface, **data: Any) -> bytes:
    with tempfile.TemporaryDirectory(prefix="qunyou-") as empty:
        return isolated(SECONDS, typeset, TEMPLATES / f"{template}.typ", data, typeface, empty)


def _read(chat: Chat, text: str, typeface: Typeface) -> list[markdown.Node]:
    too_much = Refusal(f"太长或层次太深：最多 {LONGEST_TEXT} 字、{MOST_LINES} 行。")
    if len(text) > LONGEST_TEXT or text.count("\n") + text.lower().count("<br") >= MOST_LINES:
        raise too_much
    outbound, text = chat.bot.outbound, text if typeface.has_emoji else without_emoji(text)
    try:
        nodes = markdown.parse(outbound.redact(chat.id, text))
    except (markdown.TooDeep, RecursionError):
        raise too_much from None
    # Marks and entities can split a word in the source that is whole in the picture.
    shown = markdown.words(nodes)
    if outbound.is_blocked(chat.id, shown) or outbound.redact(chat.id, shown) != shown:
        raise Refusal("里面有不能发的内容。")
    if not shown.strip():
        raise Refusal("没有内容。")
    return nodes


def _rows(nodes: list[markdown.Node]) -> list[markdown.Node]:
    inner = (row for node in nodes for row in _rows(node.get("children", [])))
    return [*(node for node in nodes if node["kind"] == "tr"), *inner]


def _longest(topic: markdown.Topic) -> int:
    return max([len(topic.text), *map(_longest, topic.children)])
