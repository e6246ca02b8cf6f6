"""A Bilibili video in a few lines."""

import re

from qunyou.features.web.answers import BROWSER, ask, count, dig, line, spoken_count
from qunyou.features.web.settings import WebSettings
from qunyou.plugin import Chat, Refusal

_ID = r"(BV[0-9A-Za-z]{10}|av[0-9]{1,18})(?![0-9A-Za-z])"
_VIDEO = re.compile(rf"https?://(?:(?:www\.|m\.)?bilibili\.com/video|b23\.tv)/{_ID}")
_SHORT = re.compile(r"https?://b23\.tv/([0-9A-Za-z]{1,20})")


def is_linked(url: str) -> bool:
    return bool(_VIDEO.match(url) or _SHORT.match(url))


def video_id(url: str) -> str:
    return found[1] if (found := _VIDEO.match(url)) else ""


def address(video: str) -> str:
    return f"https://www.bilibili.com/video/{video}"


def linked_video(chat: Chat, url: str) -> str:
    """The id that a link leads to; empty if it is no video. A short link is not followed."""
    if not video_id(url) and (short := _SHORT.match(url)):
        base = chat.config(WebSettings).urls.b23
        response = ask(base, f"/{short[1]}", allow_redirects=False, headers=BROWSER)
        url = response.headers.get("Location", "")
    return video_id(url)


def summary(chat: Chat, video: str, longest_description: int) -> str:
    params = {"bvid": video} if video.startswith("BV") else {"aid": video[2:]}
    headers = BROWSER | {"Referer": "https://www.bilibili.com/"}
    base = chat.config(WebSettings).urls.bilibili
    answer = ask(base, "/x/web-interface/view", params=params, headers=headers).json()
    # Risk control answers with a code or a page of HTML. Trying again would prolong it.
    if dig(answer, "code") != 0 or not line(data := dig(answer, "data"), "title"):
        raise Refusal("B 站没给这个视频的信息。")
    minutes, seconds = divmod(count(data, "duration"), 60)
    facts = [f"UP：{line(data, 'owner', 'name', most=30)}", f"{minutes}:{seconds:02}"]
    for name, key in (("播放", "view"), ("点赞", "like"), ("弹幕", "danmaku")):
        facts.append(f"{name} {spoken_count(count(data, 'stat', key))}")
    about = line(data, "desc", most=longest_description).strip("-")
    return "\n".join(filter(None, [line(data, "title", most=100), " · ".join(facts), about]))
