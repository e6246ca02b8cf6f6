"""The connection to a protocol end, and whether QQ can be reached through it."""

import contextlib
import logging
from collections.abc import Callable
from datetime import datetime, timedelta

from qunyou.clock import Clock, Scheduler
from qunyou.messages import ChatId, Event, Incoming, Notice
from qunyou.networks.base import Bubble, NetworkError, OutcomeUnknown, Refused
from qunyou.networks.onebot.actions import Actions
from qunyou.networks.onebot.dialects import dialect_of, with_red_packets
from qunyou.networks.onebot.events import number, read_event, whole
from qunyou.networks.onebot.link import Link
from qunyou.networks.onebot.segments import Json, inside, text_of
from qunyou.settings.core import OneBotSettings
from qunyou.workers import Workers

log = logging.getLogger(__name__)

SILENCE = timedelta(seconds=75)
REPEAT_WARNING = timedelta(minutes=10)
PROBE_SECONDS = 10.0
FAILED_SENDS = 3
NOT_YET = "the protocol end has not connected yet"
QQ_OFFLINE = "the protocol end is connected, but QQ is offline. Log in again in the protocol end."
SENDS_FAIL = (
    "the protocol end is connected, but every send fails. The account may be restricted: "
    "try a message by hand, or log in again."
)


class OneBot(Actions):
    """`on_event` gets each event; `on_change` is called when `ready` or `problem` may differ."""

    def __init__(
        self,
        settings: OneBotSettings,
        clock: Clock,
        scheduler: Scheduler,
        workers: Workers,
        on_event: Callable[[Event], None],
        on_change: Callable[[], None],
    ) -> None:
        super().__init__(settings, clock)
        self._scheduler, self._workers = scheduler, workers
        self._on_event, self._on_change = on_event, on_change
        self.connected = False
        self.implementation = ""
        # Rises with each link, so that a gap is noticed however short it was.
        self.generation = 0
        self._why_unlinked = NOT_YET
        self._qq_offline = False
        self._failed_sends = 0
        self._silence = SILENCE
        self.last_heard = clock.now()
        # The last message's time. History is stamped by QQ's clock, and ours may be wrong.
        self.heard_until: datetime | None = None
        self._warned: dict[str, datetime] = {}

    @property
    def ready(self) -> bool:
        return self.connected and not self._qq_offline

    @property
    def problem(self) -> str:
        """Why QQ can't be reached; empty when it can."""
        if not self.ready:
            return QQ_OFFLINE if self.connected else self._why_unlinked
        return SENDS_FAIL if self._failed_sends >= FAILED_SENDS else ""

    def start(self) -> None:
        self.link = self._new_link()
        self.link.start()

    def close(self) -> None:
        link, self.link, self.connected = self.link, None, False
        if link:
            link.close()

    def send(self, chat: ChatId, bubble: Bubble) -> str:
        before = self.problem
        try:
            message_id = super().send(chat, bubble)
        except (Refused, OutcomeUnknown):
            self._failed_sends += 1
            raise
        else:
            self._failed_sends = 0
            return message_id
        finally:
            if self.problem != before:
                self._on_change()

    def check_alive(self) -> None:
        """After a silence, ask for the status; with no answer, give the connection up."""
        quiet = self._clock.now() - self.last_heard
        if self.connected and not timedelta(0) <= quiet < self._silence:
            try:
                with contextlib.suppress(Refused):
                    self._read_status(inside(self.call("get_status", {}, PROBE_SECONDS)))
                self.last_heard = self._clock.now()
            except NetworkError:
                if self.link:
                    self.link.drop("the protocol end fell silent")

    def linked(self) -> None:
        self.generation += 1
        generation = self.generation
        self._workers.submit("upkeep", ("greet", generation), lambda: self._greet(generation))

    def unlinked(self, why: str) -> None:
        self.generation += 1
        self.connected, self._why_unlinked = False, why
        if self.link:
            self.trouble(why)
            self._on_change()

    def trouble(self, why: str) -> None:
        now = self._clock.now()
        if why not in self._warned or now - self._warned[why] > REPEAT_WARNING:
            self._warned = dict(list(self._warned.items())[-20:]) | {why: now}
            log.warning("OneBot: %s", why)

    def event(self, frame: Json) -> None:
        self.last_heard = now = self._clock.now()
        self.self_id = self.self_id or number(frame.get("self_id"))
        if frame.get("meta_event_type") == "heartbeat":
            interval = min(max(whole(frame.get("interval")), 0), 3_600_000)
            self._silence = max(SILENCE, timedelta(milliseconds=interval * 2.5))
            self._read_status(inside(frame.get("status")))
        elif event := read_event(frame, self.self_id, now):
            if isinstance(event, Incoming):
                self._set_offline(False)
                self.heard_until = min(event.message.time, now)
                for segment in event.message.segments:
                    if segment["type"] == "wallet":
                        self.dialect = with_red_packets(self.dialect)
            elif isinstance(event, Notice) and event.kind in ("offline", "online"):
                self._set_offline(event.kind == "offline")
            self._on_event(event)

    def _greet(self, generation: int) -> None:
        """An open socket proves nothing: a wrong token is only refused after the handshake."""
        try:
            login, version = inside(self.call("get_login_info")), {}
            with contextlib.suppress(Refused, OutcomeUnknown):
                version = inside(self.call("get_version_info"))
        except NetworkError as error:
            if generation == self.generation and self.link:
                self.link.drop(f"{error}. Check that it is logged in, and speaks OneBot v11.")
            return
        if generation != self.generation or not self.link:
            return
        self.self_id = number(login.get("user_id")) or self.self_id
        self.nickname = text_of(login.get("nickname"))
        self.implementation = text_of(version.get("app_name"))
        self.dialect = dialect_of(self.implementation)
        self._lacking.clear()
        self._warned.clear()
        self._failed_sends, self.last_heard = 0, self._clock.now()
        self._qq_offline, self.connected = False, True
        self.link.confirm()
        log.info("connected to %s", self.implementation or "the protocol end")
        with contextlib.suppress(NetworkError):
            self._read_status(inside(self.call("get_status")))
        self._on_change()

    def _read_status(self, status: Json) -> None:
        online = status.get("online", True) is True
        if "online" in status and (self.dialect.honest_status or not online):
            self._set_offline(not online)

    def _set_offline(self, offline: bool) -> None:
        if offline != self._qq_offline:
            self._qq_offline = offline
            self.generation += self.connected  # Messages were missed meanwhile.
            log.warning("OneBot: %s", QQ_OFFLINE if offline else "QQ is online again")
            self._on_change()

    def _new_link(self) -> Link:
        if self.settings.transport == "http":
            from qunyou.networks.onebot.posts import HttpLink

            return HttpLink(self.settings, self, self._scheduler)
        from qunyou.networks.onebot.sockets import ForwardSocket, ReverseSocket

        if self.settings.transport == "forward":
            return ForwardSocket(self.settings, self, self._scheduler)
        return ReverseSocket(self.settings, self)
