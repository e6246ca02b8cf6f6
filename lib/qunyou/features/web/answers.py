"""Asking a configured service, and reading an answer in which anything may be missing."""

import html
import re
from typing import Any

from qunyou import web
from qunyou.plugin import Refusal
from qunyou.turn.history import shorten

SECONDS = 12
# Several of these services turn away anything that doesn't look like a browser.
BROWSER = {
    "User-Agent": "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 "
    "(KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
    "Accept-Language": "zh-CN,zh;q=0.9",
}
_HIGHLIGHT = re.compile(r"</?(?:em|strong|b)\b[^<>]{0,40}>")


def ask(base: str, path: str, method: str = "GET", **options: Any) -> web.Response:
    return web.request(method, base.rstrip("/") + path, seconds=SECONDS, trusted=True, **options)


def require_ok(response: web.Response, service: str) -> web.Response:
    if not response.ok:
        raise Refusal(f"{service}没给结果（HTTP {response.status}）。")
    return response


def dig(value: object, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def rows(value: object, *path: str) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def line(value: object, *path: str, most: int = 300) -> str:
    """A field as one line of text, without the service's highlighting."""
    found = dig(value, *path)
    text = str(found)[: most * 10] if type(found) in (str, int) else ""
    text = html.unescape(_HIGHLIGHT.sub("", text)).encode(errors="ignore").decode()
    return shorten(" ".join(text.split()), most)


def link(value: object, *path: str) -> str:
    found = dig(value, *path)
    valid = isinstance(found, str) and re.fullmatch(r"https?://[^\s「」]{1,1000}", found)
    return found if valid and found.isprintable() else ""


def count(value: object, *path: str) -> int:
    found = dig(value, *path)
    return found if type(found) is int and 0 < found < 10**15 else 0


def spoken_count(number: int) -> str:
    for unit, size in (("亿", 10**8), ("万", 10**4)):
        if number >= size:
            return f"{number / size:.1f}".removesuffix(".0") + unit
    return str(number)
