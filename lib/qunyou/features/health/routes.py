"""The ways to the owner that don't pass through QQ."""

import contextlib
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from qunyou import web
from qunyou.errors import QunyouError
from qunyou.features.health.settings import AlertSettings
from qunyou.networks import OutcomeUnknown
from qunyou.plugin import Bot, ChatId

SECONDS = 10
# ntfy takes 4,096 bytes, and WeCom 2,048.
LONGEST_TEXT = 600

# Takes a title and a text. Raises QunyouError.
Route = Callable[[str, str], None]


def routes_of(bot: Bot) -> dict[str, Route]:
    """Those that are set, by the name of their setting."""
    settings, routes = bot.settings.of(AlertSettings), dict[str, Route]()
    if settings.ntfy:
        routes["ntfy"] = partial(_ntfy, settings.ntfy, settings.ntfy_token)
    if settings.bark:
        routes["bark"] = partial(_bark, settings.bark)
    if settings.webhook:
        routes["webhook"] = partial(_webhook, settings.webhook)
    if settings.hermes:
        routes["hermes"] = partial(_hermes, bot, ChatId("hermes", settings.hermes))
    return routes


def _ntfy(url: str, token: str, title: str, text: str) -> None:
    # As JSON to the server's root, since a Chinese title can't go in a header.
    server, topic = _split(url)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    _post(server, {"topic": topic, "title": title, "message": text[:LONGEST_TEXT]}, headers)


def _bark(url: str, title: str, text: str) -> None:
    parts = urlsplit(url)
    if parts.hostname == "api.day.app":  # The app's examples go on after the key.
        url = parts._replace(path=parts.path.strip("/").partition("/")[0]).geturl()
    server, key = _split(url)
    body = {"device_key": key, "title": title, "body": text[:LONGEST_TEXT], "group": "qunyou"}
    _post(server, body, path="push")


def webhook_body(url: str, title: str, text: str) -> dict[str, object]:
    path, text = urlsplit(url).path, text[:LONGEST_TEXT]
    if path.endswith(("/cgi-bin/webhook/send", "/robot/send")):  # WeCom, DingTalk
        return {"msgtype": "text", "text": {"content": f"{title}\n{text}"}}
    if "/open-apis/bot/v2/hook/" in path:  # Feishu, Lark
        return {"msg_type": "text", "content": {"text": f"{title}\n{text}"}}
    return {"title": title, "text": text}


def _webhook(url: str, title: str, text: str) -> None:
    body = webhook_body(url, title, text)
    answer = _post(url, body).json()
    # The robots refuse inside HTTP 200.
    is_robot = "title" not in body and isinstance(answer, dict)
    if is_robot and (code := answer.get("errcode") or answer.get("code")):
        said = str(answer.get("errmsg") or answer.get("msg") or "")[:120]
        raise QunyouError(f"the robot refused it (code {code}: {said})")


def _hermes(bot: Bot, chat: ChatId, title: str, text: str) -> None:
    with contextlib.suppress(OutcomeUnknown):  # It may have arrived, so it isn't sent again.
        bot.outbound.send_unrecorded(chat, f"{title}\n{text[:LONGEST_TEXT]}")


def _split(url: str) -> tuple[str, str]:
    """The server's address, ending in a slash, and the last step of the path."""
    parts = urlsplit(url)
    root, _, last = parts.path.rstrip("/").rpartition("/")
    return parts._replace(path=f"{root}/").geturl(), last


def _post(
    url: str, body: object, headers: dict[str, str] | None = None, *, path: str = ""
) -> web.Response:
    parts = urlsplit(url)
    url = parts._replace(path=parts.path + path).geturl()
    response = web.request("POST", url, seconds=SECONDS, trusted=True, json=body, headers=headers)
    if not response.ok:
        raise QunyouError(f"{parts.hostname} answered HTTP {response.status}")
    return response
