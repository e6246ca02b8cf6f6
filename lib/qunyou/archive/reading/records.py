"""A JSON object as a message: one of ours, or one of qq-chat-exporter's."""

import re
from collections.abc import Callable
from datetime import datetime, tzinfo
from typing import Any

from qunyou.archive.reading.times import YEARS, read_time
from qunyou.messages import Message
from qunyou.messages.events import KINDS

_PLAIN_FIELDS = frozenset(("id", "time", "user", "name", "text", "mentions"))
_FILE_NAME = re.compile(r"\[(图片|视频|语音|表情)[:：\d][^\[\]]*\]")
# It may hold the words of whoever is quoted, which are not the writer's.
_QUOTATION = re.compile(r"^\[回复(?:[^\[\]]|\[[^\[\]]*\])*\]\s*")


def read_record(record: object, zone: tzinfo) -> Message | None:
    """None for what nobody said, such as a system notice. Raise ValueError, with the cause."""
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object. Mend or delete it")
    if message := _as_written(record):
        return message
    if isinstance(record.get("sender"), dict):
        if record.get("system") or record.get("isSystemMessage") or record.get("type") == "system":
            return None
        fields = _from_exporter(record)
    else:
        fields = {key.strip().lower(): value for key, value in record.items()}
    if fields.get("time") is not None:
        fields["time"] = read_time(fields["time"], zone).isoformat()
    try:
        message = Message.from_record(fields)
    except ValueError as error:
        raise ValueError(f"{error}. A message needs a time, a user and a text") from None
    message.user = message.user.strip()
    # Other programs call ordinary talk "text", "group" and so on.
    message.kind = message.kind if message.kind in KINDS else ""
    if not message.user:
        raise ValueError("its 'user' is empty. Say who wrote it")
    return message


def _as_written(record: dict[str, Any]) -> Message | None:
    """The short way, for the common record that needs nothing mended or converted."""
    get: Callable[..., Any] = record.get
    user, text, name, message_id = get("user"), get("text"), get("name", ""), get("id", "")
    if not (record.keys() <= _PLAIN_FIELDS and type(mentions := get("mentions", [])) is list):
        return None
    if not (type(user) is type(text) is type(name) is type(message_id) is str):
        return None
    try:
        time = datetime.fromisoformat(record["time"])
    except (KeyError, TypeError, ValueError):
        return None
    if not ((user := user.strip()) and time.tzinfo and time.year in YEARS):
        return None
    return Message(time, user, text, name, message_id, 0, tuple(map(str, mentions)))


def _from_exporter(record: dict[str, Any]) -> dict[str, Any]:
    sender, content = record["sender"], record.get("content")
    if not isinstance(content, dict):
        raise ValueError("it has a 'sender' but no 'content'. Export it again, as JSON")
    text = content.get("text") or ""
    mentioned = (each.get("uin") or each.get("uid") for each in _objects(content.get("mentions")))
    quotes = [each.get("data") for each in _objects(content.get("elements"), "reply")]
    quote = next(iter(_objects(quotes)), {})
    if isinstance(text, str):
        text = _FILE_NAME.sub(r"[\1]", _QUOTATION.sub("", text))
    return {
        "id": record.get("id") or record.get("messageId"),
        "time": record.get("timestamp") or record.get("time"),
        "user": sender.get("uin") or sender.get("uid"),
        "name": sender.get("groupCard") or sender.get("name") or sender.get("nickname"),
        "text": text,
        "mentions": [each for each in mentioned if each],
        "reply_to": quote.get("referencedMessageId") or quote.get("messageId"),
        "recalled": bool(record.get("recalled") or record.get("isRecalled")),
    }


def _objects(value: object, kind: str = "") -> list[dict[str, Any]]:
    listed = value if isinstance(value, list) else []
    return [each for each in listed if isinstance(each, dict) and kind in ("", each.get("type"))]
