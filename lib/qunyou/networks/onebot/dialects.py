"""Everything in which the four implementations differ."""

import base64
from dataclasses import dataclass, replace
from typing import Any

from qunyou.messages import ChatId, Segment
from qunyou.networks.onebot.segments import Json

Call = tuple[str, Json]

_STANDARD = frozenset({"recall", "mute", "card", "like", "answer_request", "image", "voice"})
_AI_VOICE = {"ai_voice", "ai_voices"}
_COMMON = _STANDARD | _AI_VOICE | {"poke", "react", "avatar", "bundle", "history", "music"}
UNKNOWN_ACTION = (404, 1404)
BAD_TOKEN = (1401, 1403)


@dataclass(frozen=True)
class Dialect:
    app_name: str
    abilities: frozenset[str]
    # Whether `online: true` means anything.
    honest_status: bool = True
    # To page back through history: the parameter, and the oldest message's field that fills it.
    cursor: tuple[str, str] = ("message_id", "message_id")
    reverse_order: bool = False
    # Where a mute shows at start-up: "info" (member and group), "list", or "" for nowhere.
    mute_source: str = ""
    reaction_action: str = "set_msg_emoji_like"


NAPCAT = Dialect(
    "NapCat.Onebot",
    _COMMON | {"file", "qzone", "hear", "refresh"},
    cursor=("message_seq", "message_id"),
    reverse_order=True,
    mute_source="info",
)
LLONEBOT = Dialect(
    "LLOneBot",
    _COMMON | {"file", "hear", "refresh"},
    cursor=("message_seq", "message_seq"),
    mute_source="info",
)
# Its uploads take only a path on its own disk, which may not be ours.
LAGRANGE = Dialect(
    "Lagrange.OneBot", _COMMON, honest_status=False, reaction_action="set_group_reaction"
)
SNOWLUMA = Dialect(
    "SnowLuma",
    _COMMON | {"file", "qzone", "hear", "refresh"},
    honest_status=False,
    mute_source="list",
)
# Anything else gets what the OneBot v11 standard promises.
OTHER = Dialect("", _STANDARD | {"hear", "music"})


def dialect_of(app_name: str) -> Dialect:
    for dialect in (NAPCAT, LLONEBOT, LAGRANGE, SNOWLUMA):
        if dialect.app_name.split(".")[0].lower() in app_name.lower():
            return dialect
    return OTHER


def with_red_packets(dialect: Dialect) -> Dialect:
    """Stock builds drop red packets. The one that delivers them is the one that can open them."""
    return replace(dialect, abilities=dialect.abilities | {"red_packet"})


def address(chat: ChatId) -> Json:
    # A private message never names a group: NapCat would post there if it can't find the user.
    return {"group_id" if chat.is_group else "user_id": int(chat.target)}


def as_id(message_id: str) -> int | str:
    return int(message_id) if message_id.lstrip("-").isdecimal() else message_id


def _inline(data: bytes) -> str:
    return "base64://" + base64.b64encode(data).decode()


def _react(dialect: Dialect, chat: ChatId, message_id: str, emoji: str) -> Call:
    if dialect.reaction_action == "set_group_reaction":
        params = address(chat) | {"code": str(emoji), "is_add": True}
    else:
        params = {"emoji_id": str(emoji), "set": True}
    return dialect.reaction_action, params | {"message_id": as_id(message_id)}


def _answer_request(kind: str, flag: str, approve: bool) -> Call:
    params = {"flag": flag, "approve": approve}
    if kind == "friend_request":
        return "set_friend_add_request", params
    sub_type = "invite" if kind == "group_invite" else "add"
    return "set_group_add_request", params | {"sub_type": sub_type}


def _open_red_packet(chat: ChatId, packet: Segment, name: str) -> Call:
    group = {"recv_uin": chat.target, "peer_uid": chat.target, "recv_type": 2, "name": name}
    fields = {
        "pc_body": "pc_body",
        "wishing": "title",
        "msg_seq": "msg_seq",
        "index": "string_index",
    }
    return "grab_red_bag", group | {key: packet.get(field, "") for key, field in fields.items()}


def call_for(dialect: Dialect, chat: ChatId, ability: str, given: dict[str, Any]) -> Call:  # noqa: C901
    """The action that does a thing in a chat."""
    target = address(chat) | ({"user_id": int(given["user"])} if "user" in given else {})
    match ability:
        case "recall":
            return "delete_msg", {"message_id": as_id(given["message_id"])}
        case "poke":
            return "send_poke", target
        case "like":
            return "send_like", {"user_id": target["user_id"], "times": given["times"]}
        case "mute":
            return "set_group_ban", target | {"duration": given["seconds"]}
        case "card":
            return "set_group_card", target | {"card": given["text"]}
        case "react":
            return _react(dialect, chat, given["message_id"], given["emoji"])
        case "avatar":
            return "set_qq_avatar", {"file": _inline(given["image"])}
        case "qzone":
            images = list(map(_inline, given.get("images", ())))
            # 4 is friends only; left out, a post is public.
            return "send_qzone_msg", {"content": given["text"], "images": images, "ugc_right": 4}
        case "ai_voice":
            voice = {"character": given["character"], "text": given["text"]}
            return "send_group_ai_record", target | voice
        case "ai_voices":
            return "get_ai_characters", target | {"chat_type": 1}
        case "red_packet":
            return _open_red_packet(chat, given["packet"], given["name"])
        case "answer_request":
            return _answer_request(given["kind"], given["flag"], given["approve"])
    raise ValueError(f"no such ability: {ability}")
