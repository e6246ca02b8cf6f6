"""Sending and looking up through a link, in the protocol end's own dialect."""

import base64
import contextlib
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from qunyou import web
from qunyou.clock import Clock
from qunyou.messages import ChatId, Incoming, Message, Segment
from qunyou.networks.base import (
    GROUPS_ONLY,
    Bubble,
    Member,
    Network,
    NetworkError,
    NotSent,
    Refused,
)
from qunyou.networks.onebot import dialects
from qunyou.networks.onebot.dialects import address, as_id
from qunyou.networks.onebot.events import FOR_EVER, number, read_incoming, read_message, whole
from qunyou.networks.onebot.link import ActionRefused, Link
from qunyou.networks.onebot.segments import Json, inside, text_of, to_onebot
from qunyou.settings.core import OneBotSettings

LOOK_UP_SECONDS = 10
# NapCat itself waits 10 s and an allowance for uploads; giving up first would lose its verdict.
SEND_SECONDS = 30
UPLOAD_SECONDS = 120
DOWNLOAD_SECONDS = 20
AVATAR_SECONDS = 5
HISTORY_PAGE = 100
# A chat's other lines wait behind this look-up.
QUOTE_SECONDS = 3
MOST_HISTORY_PAGES = 50
QQ_HOSTS = (".qq.com", ".qq.com.cn", ".qpic.cn", ".qlogo.cn", ".gtimg.cn")


def _objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _member(info: Json) -> Member:
    nickname = text_of(info.get("nickname"))
    return Member(
        user=number(info.get("user_id")),
        name=text_of(info.get("card")) or nickname,
        nickname=nickname,
        rank=text_of(info.get("role")) or "member",
        title=text_of(info.get("title")),
        joined=whole(info.get("join_time")),
        last_spoke=whole(info.get("last_sent_time")),
        muted_until=whole(info.get("shut_up_timestamp")),
    )


class Actions(Network):
    chatty = True
    self_id = nickname = ""
    link: Link | None = None

    def __init__(self, settings: OneBotSettings, clock: Clock) -> None:
        self.settings = settings
        self.dialect = dialects.OTHER
        self._clock = clock
        self._lacking: set[str] = set()

    def call(
        self, action: str, params: Json | None = None, seconds: float = LOOK_UP_SECONDS
    ) -> Any:
        if self.link is None:
            raise NotSent("the protocol end is not connected")
        return self.link.call(action, params or {}, seconds)

    def can(self, ability: str, chat: ChatId) -> bool:
        fits = chat.is_group or ability not in GROUPS_ONLY
        return fits and ability in self.dialect.abilities and ability not in self._lacking

    def act(self, chat: ChatId, ability: str, **arguments: Any) -> Any:
        if not self.can(ability, chat):
            raise Refused(f"this protocol end can't {ability} here")
        with self._learning(ability):
            return self.call(
                *dialects.call_for(self.dialect, chat, ability, arguments), SEND_SECONDS
            )

    def send(self, chat: ChatId, bubble: Bubble) -> str:
        kind, params = chat.kind, address(chat)
        first = bubble.segments[0] if bubble.segments else {}
        if bubble.pages:
            sender = {"user_id": self.self_id, "nickname": self.nickname or self.self_id}
            pages = ([to_onebot({"type": "text", "text": page})] for page in bubble.pages)
            params["messages"] = [{"type": "node", "data": sender | {"content": p}} for p in pages]
            with self._learning("bundle"):
                answer = self.call(f"send_{kind}_forward_msg", params, SEND_SECONDS)
        elif first.get("type") == "file":
            params |= {"file": f"base64://{first['base64']}", "name": first["name"]}
            answer = self.call(f"upload_{kind}_file", params, UPLOAD_SECONDS)
        else:
            quote = [{"type": "reply", "data": {"id": bubble.quote}}] if bubble.quote else []
            params["message"] = [*quote, *map(to_onebot, bubble.segments)]
            heavy = any("base64" in segment for segment in bubble.segments)
            answer = self.call(
                f"send_{kind}_msg", params, UPLOAD_SECONDS if heavy else SEND_SECONDS
            )
        return text_of(inside(answer).get("message_id"))

    def member(self, chat: ChatId, user: str) -> Member | None:
        if not (chat.is_group and number(user)):
            return None
        with contextlib.suppress(Refused):
            params = address(chat) | {"user_id": int(user), "no_cache": True}
            found = _member(inside(self.call("get_group_member_info", params)))
            return found if found.user else None
        return None

    def members(self, chat: ChatId) -> list[Member]:
        listed = self.call("get_group_member_list", address(chat)) if chat.is_group else []
        return list(map(_member, _objects(listed)))

    def avatar(self, user: str) -> bytes:
        url, params = self.settings.avatar_url, {"b": "qq", "nk": user, "s": 640}
        try:
            response = web.request("GET", url, seconds=AVATAR_SECONDS, trusted=True, params=params)
        except web.WebError as error:
            raise Refused(f"can't fetch an avatar: {error}") from None
        if not response.ok:
            raise Refused(f"can't fetch an avatar (HTTP {response.status})")
        return response.body

    def groups(self) -> dict[str, str]:
        """The name of each group that the account is in, by number."""
        listed = _objects(self.call("get_group_list"))
        return {number(each.get("group_id")): text_of(each.get("group_name")) for each in listed}

    def message(self, chat: ChatId, message_id: str) -> Message | None:
        with contextlib.suppress(Refused):
            found = inside(self.call("get_msg", {"message_id": as_id(message_id)}, QUOTE_SECONDS))
            message, _ = read_message(found, self.self_id, self._clock.now())
            # Ids collide, and one from another chat must not be shown in this one.
            same_kind = found.get("message_type", chat.kind) == chat.kind
            if chat.is_group:
                here = number(found.get("group_id")) in ("", chat.target)
            else:
                here = message.user in (chat.target, self.self_id)
            return message if message.user and same_kind and here else None
        return None

    def forwarded(self, segment: Segment) -> list[Message]:
        bundle = inside(self.call("get_forward_msg", {"id": segment.get("id", "")}))
        nodes = _objects(bundle.get("messages") or bundle.get("message"))
        frames = (
            inside(node.get("data")) if node.get("type") == "node" else node for node in nodes
        )
        return [read_message(frame, "-", self._clock.now())[0] for frame in frames]

    def history(self, chat: ChatId, since: datetime) -> list[Incoming]:
        """What was said from a time on, oldest first, as far as the protocol end remembers."""
        action = "get_group_msg_history" if chat.is_group else "get_friend_msg_history"
        params = address(chat) | {"count": HISTORY_PAGE}
        found: dict[object, Incoming] = {}
        for _ in range(MOST_HISTORY_PAGES if self.can("history", chat) else 0):
            try:
                with self._learning("history"):
                    frames = _objects(inside(self.call(action, params)).get("messages"))
            except Refused:  # NapCat's way of saying that there is no more.
                break
            frames.sort(key=lambda frame: whole(frame.get("time")))
            read = (read_incoming(each, self.self_id, self._clock.now(), chat) for each in frames)
            page = {each.message.identity: each for each in read if each}
            if page.keys() <= found.keys():
                break
            found = page | found
            if whole(frames[0].get("time")) < since.timestamp():
                break
            name, field = self.dialect.cursor
            params |= {name: frames[0].get(field)}
            params |= {"reverseOrder": True} if self.dialect.reverse_order else {}
        wanted = (each for each in found.values() if each.message.time >= since)
        return sorted(wanted, key=lambda each: each.message.time)

    def mute_ends(self, chat: ChatId) -> tuple[float, float] | None:
        """When the bot's mute and the whole group's end, in epoch seconds; None if unknown."""
        if not self.dialect.mute_source:
            return None
        group = inside(self.call("get_group_info", address(chat)))
        me = inside(
            self.call("get_group_member_info", address(chat) | {"user_id": int(self.self_id)})
        )
        own = max(whole(me.get("shut_up_timestamp")), whole(group.get("shut_up_me_timestamp")))
        if self.dialect.mute_source == "list":
            muted = _objects(self.call("get_group_shut_list", address(chat)))
            mine = [each for each in muted if number(each.get("user_id")) == self.self_id]
            own = max((whole(each.get("shut_up_time")) for each in mine), default=0)
        everyone: float = whole(group.get("shut_up_all_timestamp"))
        if whole(group.get("group_all_shut")):
            everyone = self._clock.now().timestamp() + FOR_EVER
        return own, everyone

    def download(self, chat: ChatId, message: Message, segment: Segment, most_bytes: int) -> bytes:
        if segment["type"] == "voice":
            return self._voice(chat, segment, most_bytes)
        why = "it has no link"
        for url in filter(None, self._links(chat, message, segment)):
            try:
                response = web.request(
                    "GET",
                    url,
                    seconds=DOWNLOAD_SECONDS,
                    trusted=self._is_own_host(url),
                    most_bytes=most_bytes,
                )
            except web.WebError as error:
                why = str(error)
                if error.fault in ("too large", "timeout"):
                    break
            else:
                if response.ok:
                    return response.body
                why = f"its link has expired (HTTP {response.status})"
        raise Refused(f"can't download the {segment['type']}: {why}")

    def _links(self, chat: ChatId, message: Message, segment: Segment) -> Iterator[str]:
        """The link that came with it, then fresh ones: they expire within hours."""
        yield segment.get("url", "")
        with contextlib.suppress(NetworkError):
            if segment["type"] == "file":
                params: Json = {"file_id": segment.get("id", "")}
                params |= {"busid": whole(segment["busid"])} if segment.get("busid") else {}
                action = "get_group_file_url" if chat.is_group else "get_file"
                group = address(chat) if chat.is_group else {}
                yield text_of(inside(self.call(action, params | group)).get("url"))
            elif message.id and segment in message.segments:
                fresh, index = self.message(chat, message.id), message.segments.index(segment)
                if fresh and fresh.user == message.user and index < len(fresh.segments):
                    yield fresh.segments[index].get("url", "")
            if segment["type"] == "image" and segment.get("file") and self.can("refresh", chat):
                yield text_of(inside(self.call("get_image", {"file": segment["file"]})).get("url"))

    def _voice(self, chat: ChatId, segment: Segment, most_bytes: int) -> bytes:
        if not self.can("hear", chat):
            raise Refused("this protocol end can't convert voice messages")
        params = {"file": segment.get("file", ""), "out_format": "wav"}
        encoded = text_of(inside(self.call("get_record", params, SEND_SECONDS)).get("base64"))
        if not encoded:
            raise Refused("the protocol end gave no audio. Turn on its enableLocalFile2Url.")
        if len(encoded) * 3 // 4 > most_bytes:
            raise Refused("the voice message is too long")
        try:
            return base64.b64decode(encoded)
        except ValueError:
            raise Refused("the protocol end gave unreadable audio") from None

    def _is_own_host(self, url: str) -> bool:
        try:
            host = urlsplit(url).hostname or ""
        except ValueError:
            return False
        own = (urlsplit(self.settings.url).hostname, self.link and self.link.peer_host)
        # A backslash is read one way by the parser here and another by the HTTP library.
        return "\\" not in url and bool(host) and (host.endswith(QQ_HOSTS) or host in own)

    @contextlib.contextmanager
    def _learning(self, ability: str) -> Iterator[None]:
        """An older build may lack an action. Once it says so, the ability isn't offered again."""
        try:
            yield
        except ActionRefused as refusal:
            if refusal.retcode in dialects.UNKNOWN_ACTION:
                self._lacking.add(ability)
            raise
