"""What the three transports share: the envelope of a call, and the checks on who may connect."""

import hmac
import json
from typing import Any, Protocol
from urllib.parse import parse_qs, urlsplit

from qunyou.errors import QunyouError
from qunyou.networks.base import OutcomeUnknown, Refused
from qunyou.networks.onebot.segments import Json, text_of
from qunyou.settings.core import OneBotSettings

LONGEST_RETRY_SECONDS = 30
MOST_FRAME_BYTES = 50 * 2**20
WRONG_TOKEN = "the protocol end refused our token. Set ONEBOT_TOKEN to its access token."
THEIR_WRONG_TOKEN = (
    "a protocol end came with a wrong token. Make its token the same as ONEBOT_TOKEN."
)
JUNK_FRAME = (
    "skipped a frame that is not a JSON object. If this repeats, check that the other end speaks "
    "OneBot v11."
)


class ActionRefused(Refused):
    def __init__(self, action: str, retcode: object, said: str) -> None:
        super().__init__(f"the protocol end refused {action} (retcode {retcode}) {said}".strip())
        self.retcode = retcode


class Receiver(Protocol):
    def linked(self) -> None:
        """Calls can be made now. Must not block."""

    def unlinked(self, why: str) -> None: ...

    def trouble(self, why: str) -> None:
        """Something was turned away, and the link, if any, is as it was."""

    def event(self, frame: Json) -> None:
        """Must not block."""


class Link(Protocol):
    # The address that the protocol end is at, whose links to media are trusted.
    peer_host: str

    def start(self) -> None: ...

    def call(self, action: str, params: Json, seconds: float) -> Any:
        """The answer's data. Raise NotSent, Refused or OutcomeUnknown."""

    def confirm(self) -> None:
        """The link has proved to work, so the next retry needn't wait long."""

    def drop(self, why: str) -> None:
        """Give up the present connection, and seek or await the next."""

    def close(self) -> None: ...


def retry_seconds(failures: int) -> float:
    return min(2.0 ** min(failures - 1, 10), LONGEST_RETRY_SECONDS)


def parse_frame(data: str | bytes) -> Json | None:
    try:
        frame = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return frame if isinstance(frame, dict) else None


def data_of(action: str, response: Json) -> Any:
    retcode = response.get("retcode")
    if retcode in (0, "0"):
        return response.get("data")
    said = " ".join(text_of(response.get("wording") or response.get("message")).split())
    refusal = "EventChecker Failed" in said or _has_failed_result(said)
    if retcode == 1 or (said.startswith("Timeout: NTEvent") and not refusal):
        raise OutcomeUnknown(f"the protocol end can't tell whether {action} worked")
    raise ActionRefused(action, retcode, said[:120])


def _has_failed_result(said: str) -> bool:
    result = said.partition('"result":')[2].strip()
    return bool(result) and not result.startswith("0")


def has_token(token: str, authorization: str, path: str) -> bool:
    in_query = parse_qs(urlsplit(path).query).get("access_token", [])
    offered = [authorization.partition(" ")[2].strip(), *in_query]
    return any(
        hmac.compare_digest(each.encode(errors="replace"), token.encode()) for each in offered
    )


def bearer(settings: OneBotSettings) -> dict[str, str]:
    return {"Authorization": f"Bearer {settings.token}"} if settings.token else {}


def cannot_listen(settings: OneBotSettings, error: OSError) -> QunyouError:
    return QunyouError(
        f"can't listen on {settings.listen} ({error.strerror}). "
        "Stop what is using that port, or change onebot.listen."
    )
