"""What went wrong with a model call, which decides what to do next."""

import contextlib
import math
from collections.abc import Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from qunyou.errors import QunyouError
from qunyou.llm.targets import Target
from qunyou.masking import mask_secrets
from qunyou.web import Response

Kind = Literal["no money", "config", "moderation", "bad request", "passing", "unset", "budget"]

_NO_MONEY = (
    "insufficient_quota",
    "insufficient_user_quota",
    "exceeded_current_quota_error",
    "arrearage",
    "insufficient balance",
)
_MODERATION = (
    "content exists risk",
    "data_inspection_failed",
    "content_filter",
    "content_policy_violation",
    "requires moderation",
)
_NO_CHANNEL = ("no available channel", "无可用渠道")
_REMEDIES: dict[Kind, str] = {
    "no money": "Top up the account, or add a fallback model.",
    "config": "Check the url, the model's name and the key.",
    "moderation": "The provider's moderation refused the text.",
    "bad request": "Check the model's name and extra_body.",
    "passing": "If it lasts, check the url and the network, or add a fallback model.",
}


class ModelError(QunyouError):
    # Set once it is in the log, so that one failure makes one line.
    logged = False

    def __init__(
        self, kind: Kind, text: str, *, retry_after: float | None = None, billed: bool = False
    ) -> None:
        super().__init__(mask_secrets(text))
        self.kind = kind
        self.retry_after = retry_after
        # Whether the provider may have charged for the call all the same.
        self.billed = billed


class NoModel(ModelError):
    def __init__(self, role: str) -> None:
        how = "put DEEPSEEK_API_KEY in .env, or set" if role == "chat" else "set"
        super().__init__("unset", f"no {role} model is set: {how} models.{role} in config.yaml")


def failure(kind: Kind, target: Target, what: str, **details: Any) -> ModelError:
    remedy = _REMEDIES[kind]
    if kind == "config" and target.key_env:
        remedy = f"Check the url, the model's name and {target.key_env} in .env."
    return ModelError(kind, f"model {target.model} at {target.host}: {what}. {remedy}", **details)


def raise_for_error(target: Target, response: Response, body: Any, now: datetime) -> None:
    """Go by the body first: providers hide each kind of error behind the others' status codes."""
    if isinstance(body, list) and len(body) == 1:
        body = body[0]
    error = body.get("error") if isinstance(body, dict) else None
    if response.ok and not error:
        return
    details = error if isinstance(error, dict) else body if isinstance(body, dict) else {}
    code = str(details.get("code", ""))
    status = int(code) if response.ok and code.isdecimal() and len(code) == 3 else response.status
    kind = _kind(status, code, str(body or response.body[:2000].decode(errors="replace")).lower())
    # Masked before it is cut, or half a key would get through.
    said = " ".join(mask_secrets(str(details.get("message") or error or "")).split())[:200]
    # Moderation may quote what members wrote, which has no place in a log.
    what = f"HTTP {status}" + (f" ({said})" if said and kind != "moderation" else "")
    raise failure(kind, target, what, retry_after=_retry_after(response.headers, now))


def _kind(status: int, code: str, text: str) -> Kind:
    if status == 402 or code == "1113" or any(sign in text for sign in _NO_MONEY):
        return "no money"
    if status == 451 or code == "1301" or any(sign in text for sign in _MODERATION):
        return "moderation"
    if status in (401, 403, 404, 405) or any(sign in text for sign in _NO_CHANNEL):
        return "config"
    return "bad request" if 400 <= status < 500 and status not in (408, 409, 429) else "passing"


def _retry_after(headers: Mapping[str, str], now: datetime) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * scale):
                return max(seconds, 0)
    with contextlib.suppress(KeyError, ValueError, TypeError):
        return max((parsedate_to_datetime(headers["retry-after"]) - now).total_seconds(), 0)
    return None
