"""Message content, from either of OneBot's two forms into ours, and back."""

import json
import re
from typing import Any

from qunyou.messages import Mention, Segment, join_pieces

Json = dict[str, Any]
MOST_SEGMENTS = 200
LONGEST_TEXT = 20_000
LONGEST_VALUE = 2000

_CODE = re.compile(r"\[CQ:([\w.-]+)(,[^\[\]]*)?\]")
_STAND_INS = {
    "voice": "[语音]",
    "video": "[视频]",
    "forward": "[聊天记录]",
    "dice": "[骰子]",
    "rps": "[猜拳]",
    "poke": "[戳一戳]",
    "shake": "[窗口抖动]",
    "wallet": "[红包]",
    "xml": "[卡片]",
}


def _unescape(text: str) -> str:
    return text.replace("&#91;", "[").replace("&#93;", "]").replace("&amp;", "&")


def parse_cq(text: str) -> list[Json]:
    """A CQ string as the array that says the same."""
    segments: list[Json] = []
    pieces = _CODE.split(text)
    for index in range(0, len(pieces), 3):
        if pieces[index]:
            segments.append({"type": "text", "data": {"text": _unescape(pieces[index])}})
        if index + 1 < len(pieces):
            pairs = (pair.partition("=") for pair in (pieces[index + 2] or "").split(",") if pair)
            data = {key: _unescape(value.replace("&#44;", ",")) for key, _, value in pairs}
            segments.append({"type": pieces[index + 1], "data": data})
    return segments


def text_of(value: object) -> str:
    """A field that should be text or an id, whichever type it came as."""
    if isinstance(value, str):
        # A lone surrogate, which JSON can spell, could be neither stored nor sent.
        return value if value.isascii() else value.encode(errors="ignore").decode()
    return str(value) if type(value) is int else ""


def inside(value: object) -> Json:
    """A field that should be an object."""
    return value if isinstance(value, dict) else {}


class Content:
    """A message's segments, read."""

    __slots__ = ("attachments", "mentions", "pieces", "reply_to", "words")

    def __init__(self, message: object) -> None:
        self.pieces: list[str | Mention] = []
        self.mentions: list[str] = []
        self.attachments: list[Segment] = []
        self.words = self.reply_to = ""
        if isinstance(message, str):
            message = parse_cq(message[: LONGEST_TEXT * 10])
        for segment in message[:MOST_SEGMENTS] if isinstance(message, list) else [message]:
            if isinstance(segment, dict):
                self._add(text_of(segment.get("type")), inside(segment.get("data")))

    @property
    def text(self) -> str:
        return join_pieces(self.pieces, {})

    def _add(self, kind: str, data: Json) -> None:
        if kind in ("text", "markdown"):
            text = text_of(data.get("text") or data.get("content"))[
                : LONGEST_TEXT - len(self.words)
            ]
            self.words += text
            self.pieces.append(text)
        elif kind == "at":
            user = text_of(data.get("qq"))[:20]
            self.mentions.append(user)
            name = "全体成员" if user == "all" else text_of(data.get("name")).lstrip("@")[:60]
            self.pieces.append(Mention(user, name))
        elif kind == "reply":
            quoted = text_of(data.get("id"))[:40]
            self.reply_to = "" if quoted == "0" else quoted
        elif kind == "face":
            name = text_of(inside(data.get("raw")).get("faceText")).strip("/[]")[:20]
            self.pieces.append(f"[表情:{name}]" if name else "[表情]")
        else:
            self.attachments.append(attachment := _attachment(kind, data))
            self.pieces.append(stand_in(attachment))


def _attachment(kind: str, data: Json) -> Segment:
    def field(*keys: str) -> str:
        return next(filter(None, (text_of(data.get(key)) for key in keys)), "")[:LONGEST_VALUE]

    found: Segment
    if kind in ("image", "mface"):
        sticker = field("sub_type", "subType") not in ("", "0") or "emoji_id" in data
        found = {"type": "image", "url": field("url"), "file": field("file"), "sticker": sticker}
        found["summary"] = field("summary").strip("[]")[:40]
    elif kind in ("record", "video"):
        found = {"type": "video" if kind == "video" else "voice"}
        found |= {"url": field("url"), "file": field("file")}
    elif kind == "file":
        found = {"type": "file", "name": field("file_name", "name", "file")[:200]}
        found |= {"id": field("file_id"), "size": field("file_size"), "url": field("url")}
    elif kind == "json":
        found = _card(text_of(data.get("data")))
    else:
        found = {key[:40]: field(key) for key in list(data)[:16]} | {"type": kind[:40] or "unknown"}
    return {key: value for key, value in found.items() if value}


def _card(text: str) -> Segment:
    try:
        card = inside(json.loads(text))
    except (ValueError, RecursionError):
        card = {}
    meta = next(map(inside, inside(card.get("meta")).values()), {})
    return {
        "type": "card",
        "title": text_of(card.get("prompt") or meta.get("title"))[:100],
        "description": text_of(meta.get("desc"))[:200],
        "url": text_of(meta.get("qqdocurl") or meta.get("jumpUrl"))[:LONGEST_VALUE],
    }


def stand_in(attachment: Segment) -> str:
    """How an attachment reads in the text of its message."""
    match attachment["type"]:
        case "image" if attachment.get("sticker"):
            summary = attachment.get("summary", "动画表情")
            return "[表情包]" if summary in ("动画表情", "图片") else f"[表情包:{summary}]"
        case "image":
            return "[图片]"
        case "file":
            return f"[文件:{attachment.get('name', '')}]"
        case "card":
            title, about = attachment.get("title", ""), attachment.get("description", "")
            parts = (title, "" if about in title else about, attachment.get("url"))
            return f"[卡片:{' '.join(filter(None, parts))}]"
    return _STAND_INS.get(attachment["type"], "[其他消息]")


def to_onebot(segment: Segment) -> Json:
    """An outgoing segment. Media go as base64, since the protocol end may not share our disk."""
    data: Json
    match kind := segment["type"]:
        case "text":
            data = {"text": segment["text"]}
        case "at":
            data = {"qq": str(segment["user"])}
        case "image":
            sticker = int(bool(segment.get("sticker")))
            data = {
                "file": f"base64://{segment['base64']}",
                "sub_type": sticker,
                "subType": sticker,
            }
            data["summary"] = "[动画表情]" if sticker else "[图片]"
        case "voice":
            kind, data = "record", {"file": f"base64://{segment['base64']}"}
        case "music":
            data = {"type": segment["service"], "id": str(segment["id"])}
        case _:
            raise ValueError(f"no OneBot segment for {kind!r}")
    return {"type": kind, "data": data}
