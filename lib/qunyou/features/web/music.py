"""Finding a song. Neither service's API is official, so each stands in for the other."""

from typing import Any, NamedTuple

from qunyou.features.web.answers import BROWSER, ask, count, line, require_ok, rows
from qunyou.features.web.settings import Addresses, WebSettings
from qunyou.plugin import Chat, Refusal
from qunyou.web import WebError


class Song(NamedTuple):
    # As OneBot's music segment names it.
    service: str
    id: int
    title: str
    url: str


def find_song(chat: Chat, query: str) -> Song:
    web, answered = chat.config(WebSettings), False
    for look in (_netease, _qq) if web.music == "netease" else (_qq, _netease):
        try:
            songs = look(web.urls, query)
        except (WebError, Refusal):
            continue
        if found := next((song for song in songs if song.id), None):
            return found
        answered = True
    raise Refusal("没找到这首歌。" if answered else "音乐平台现在都连不上。")


def _title(row: Any, name: str, singers: str) -> str:
    by = "/".join(line(each, "name", most=30) for each in rows(row, singers)[:3])
    return " - ".join(filter(None, [line(row, name, most=60), by]))


def _netease(urls: Addresses, query: str) -> list[Song]:
    params = {"s": query, "type": 1, "limit": 5}
    headers = BROWSER | {"Referer": "https://music.163.com"}
    response = ask(urls.netease, "/api/search/get", params=params, headers=headers)
    return [
        Song("163", n, _title(row, "name", "artists"), f"https://music.163.com/song?id={n}")
        for row in rows(require_ok(response, "网易云").json(), "result", "songs")
        for n in [count(row, "id")]
    ]


def _qq(urls: Addresses, query: str) -> list[Song]:
    search = {
        "module": "music.search.SearchCgiService",
        "method": "DoSearchForQQMusicMobile",
        "param": {"query": query, "search_type": 0, "page_num": 1, "num_per_page": 5},
    }
    body = {"comm": {"uin": "0", "ct": 29}, "search": search}
    response = ask(urls.qq_music, "/cgi-bin/musicu.fcg", "POST", json=body, headers=BROWSER)
    answer, inner = require_ok(response, "QQ 音乐").json(), ("search", "data", "body")
    page = "https://y.qq.com/n/ryqq/songDetail/"
    return [
        Song("qq", count(row, "id"), _title(row, "title", "singer"), page + line(row, "mid"))
        for row in rows(answer, *inner, "item_song") or rows(answer, *inner, "song", "list")
    ]
