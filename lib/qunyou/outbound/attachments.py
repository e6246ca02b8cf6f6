"""Things other than text, ready to send. `text` is how each reads in the archive."""

import base64

from qunyou.networks import Bubble
from qunyou.outbound.items import Part
from qunyou.outbound.shaping import text_bubble


def _part(text: str, kind: str, data: bytes, *, plain: str = "", **more: object) -> Part:
    segment = {"type": kind, "base64": base64.b64encode(data).decode(), **more}
    instead = [text_bubble(plain, {})] if plain else []
    return Part(bubble=Bubble(text=text, segments=[segment]), instead=instead)


def image(data: bytes, text: str = "[图片]", *, sticker: bool = False) -> Part:
    return _part(text, "image", data, sticker=sticker)


def voice(data: bytes, spoken: str) -> Part:
    """If the voice message is refused, its words go as text."""
    return _part(f"[语音] {spoken}", "voice", data, plain=spoken)


def file(data: bytes, name: str) -> Part:
    return _part(f"[文件:{name}]", "file", data, name=name)


def music(service: str, song_id: str, title_and_link: str) -> Part:
    """Cards need a signing service that is often down, so the title and link stand by."""
    segment = {"type": "music", "service": service, "id": song_id}
    card = Bubble(text=f"[音乐:{title_and_link}]", segments=[segment])
    return Part(bubble=card, instead=[text_bubble(title_and_link, {})])
