"""A GitHub repository in a few lines."""

import contextlib
import re

from qunyou.features.web.answers import ask, count, dig, line, require_ok, spoken_count
from qunyou.features.web.settings import WebSettings
from qunyou.plugin import Chat, Refusal
from qunyou.web import Response, WebError

_NAME = r"([A-Za-z0-9][A-Za-z0-9-]{0,38}/(?!\.\.?(?![\w.-]))[A-Za-z0-9_.-]{1,100}?)(?:\.git)?"
_LINK = re.compile(rf"https?://(?:www\.)?github\.com/{_NAME}/?(?:[?#].*)?", re.I)
_SPOKEN = re.compile(rf"(?:(?:https?://)?(?:www\.)?github\.com/)?{_NAME}(?:[/?#].*)?", re.I)


def linked_repository(url: str) -> str:
    """`OWNER/NAME` if this is a repository's front page."""
    return found[1] if (found := _LINK.fullmatch(url)) else ""


def named_repository(text: str) -> str:
    if not (found := _SPOKEN.fullmatch(text.strip())):
        raise Refusal("要写成 owner/name，或者给仓库链接。")
    return found[1]


def summary(chat: Chat, name: str) -> str:
    response = _get(chat, f"/repos/{name}", "application/vnd.github+json")
    repo = response.json()
    # The owner's token may see private repositories, and members must not.
    if response.status == 404 or dig(repo, "private"):
        raise Refusal("没有这个仓库，或者它不公开。")
    if response.status in (403, 429):
        raise Refusal("GitHub 限流了，过一阵再试。")
    if not line(require_ok(response, "GitHub ").json(), "full_name"):
        raise Refusal("GitHub 没给结果。")
    facts = [
        f"★ {spoken_count(count(repo, 'stargazers_count'))}",
        f"Fork {spoken_count(count(repo, 'forks_count'))}",
        f"Issue 和 PR {spoken_count(count(repo, 'open_issues_count'))}",
        line(repo, "language"),
        line(repo, "license", "spdx_id").replace("NOASSERTION", ""),
        (pushed := line(repo, "pushed_at")[:10]) and f"{pushed} 更新",
        "已归档" if dig(repo, "archived") else "",
    ]
    lines = [line(repo, "full_name"), line(repo, "description", most=150)]
    return "\n".join(filter(None, [*lines, " · ".join(filter(None, facts))]))


def readme(chat: Chat, name: str) -> str:
    """Call `summary` first, which refuses a private repository."""
    with contextlib.suppress(WebError):
        response = _get(chat, f"/repos/{name}/readme", "application/vnd.github.raw+json")
        return response.body.decode(errors="replace") if response.ok else ""
    return ""


def _get(chat: Chat, path: str, accept: str) -> Response:
    web, headers = chat.config(WebSettings), {"Accept": accept}
    if token := chat.bot.config.current.env.get(web.github_key_env):
        headers["Authorization"] = f"Bearer {token}"
    return ask(web.urls.github, path, headers=headers)
