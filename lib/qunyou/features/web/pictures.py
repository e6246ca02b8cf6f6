"""Image search: by the chat's search service where that finds images, else by Bing, with no key."""

import contextlib
import json
from html.parser import HTMLParser

from qunyou import web
from qunyou.features.web.answers import BROWSER, ask, link, require_ok, rows
from qunyou.features.web.choosing import search_service
from qunyou.features.web.paid import paid_call
from qunyou.features.web.searching import ask_searxng
from qunyou.features.web.settings import WebSettings
from qunyou.images import BadImage, for_model
from qunyou.plugin import Refusal, Turn

CANDIDATES = 8
TRIES = 4
DOWNLOAD_SECONDS = 7
MOST_BYTES = 5 * web.MEGABYTE


def find_picture(turn: Turn, query: str) -> bytes:
    """One of the first results, by chance, so that asking again gives another."""
    if not (links := list(dict.fromkeys(filter(None, _links(turn, query))))[:CANDIDATES]):
        raise Refusal("没搜到图。")
    for url in turn.chat.bot.rng.sample(links, min(TRIES, len(links))):
        with contextlib.suppress(web.WebError, BadImage):
            response = web.request(
                "GET", url, seconds=DOWNLOAD_SECONDS, most_bytes=MOST_BYTES, headers=BROWSER
            )
            if response.ok and for_model(response.body):
                return response.body
    raise Refusal("搜到的图都下载不了。")


def _links(turn: Turn, query: str) -> list[str]:
    match search_service(turn.chat):
        case "searxng":
            found = ask_searxng(turn, query, categories="images", safesearch=2)
            return [link(row, "img_src") for row in found]
        case "tavily":
            body = {"query": query, "max_results": 1, "include_images": True}
            answer = paid_call(turn, "tavily", "POST", "/search", json=body)
            return [link(row) or link(row, "url") for row in rows(answer, "images")]
        case "bocha":
            body = {"query": query, "count": CANDIDATES}
            answer = paid_call(turn, "bocha", "POST", "/v1/web-search", json=body)
            return [link(row, "contentUrl") for row in rows(answer, "data", "images", "value")]
        case "brave":
            params = {"q": query, "count": CANDIDATES, "safesearch": "strict"}
            answer = paid_call(turn, "brave", "GET", "/res/v1/images/search", params=params)
            return [link(row, "properties", "url") for row in rows(answer, "results")]
    params = {"q": query, "async": 1, "first": 1, "count": 35, "adlt": "strict"}
    base, results = turn.chat.config(WebSettings).urls.bing, _BingResults()
    response = require_ok(ask(base, "/images/async", params=params, headers=BROWSER), "必应")
    results.feed(response.body.decode(errors="replace"))
    return results.links


class _BingResults(HTMLParser):
    """Each result is an `<a class="iusc">`, with JSON in its `m`."""

    def __init__(self) -> None:
        super().__init__()
        self.links: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        if tag == "a" and "iusc" in (given.get("class") or "").split():
            with contextlib.suppress(ValueError):
                self.links.append(link(json.loads(given.get("m") or ""), "murl"))
