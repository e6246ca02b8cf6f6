"""Each chat: its switches, its archive, its decisions, and trying other settings on it."""

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from qunyou.console.charts import bar_chart
from qunyou.console.site import bot, chat_named, done, known_chats, typed
from qunyou.errors import QunyouError, UsageError
from qunyou.features.attention import api as attention
from qunyou.features.history import api as history
from qunyou.features.persona import api as persona
from qunyou.features.proactive import api as proactive
from qunyou.plugin import Chat, ChatId
from qunyou.settings.catalog import KeyPath
from qunyou.settings.fields import plain
from qunyou.settings.files import parse_value

page = Blueprint("chats", __name__, url_prefix="/chats")
PAGE_LINES = 50


def _switches(chat: Chat) -> dict[str, str]:
    trigger = attention.settings_of(chat)
    return {
        "enabled": "on" if chat.is_served else "",
        "trigger.mode": trigger.mode,
        "trigger.preset": trigger.preset,
        "persona": chat.settings.persona,
        "proactive.enabled": "on" if proactive.is_switched_on(chat) else "",
    }


@page.get("")
def index(error: str = "") -> str:
    rows = [
        (chat, _switches(chat), next(chat.archive.newest_first(), None)) for chat in known_chats()
    ]
    return render_template("chats.html", rows=rows, error=error)


@page.post("")
def add() -> ResponseReturnValue:
    try:
        chat = ChatId.parse(f"{typed('kind')}:{typed('number')}")
    except ValueError:
        return index("请填群号或 QQ 号，只要数字。"), 400
    bot().config.write({("chats", str(chat), "enabled"): True})
    return done("启用了。", "chats.show", name=str(chat))


@page.get("/<name>")
def show(name: str) -> str:
    chat, query = chat_named(name), request.args.get("q", "").strip()
    if query:
        lines = [hit.message for hit in history.search(chat, query, limit=PAGE_LINES)]
    else:
        lines = history.page(chat, max(request.args.get("before", 0, int), 0), PAGE_LINES)
    return render_template(
        "chat.html",
        chat=chat,
        switches=_switches(chat),
        personas=persona.names(chat.bot.home),
        query=query,
        lines=lines,
        older=lines[-1].seq if len(lines) == PAGE_LINES and not query else 0,
    )


@page.post("/<name>")
def switch(name: str) -> ResponseReturnValue:
    """Only what differs is written, so that the rest goes on following the general settings."""
    chat, changes = chat_named(name), dict[KeyPath, object]()
    for key, value in _switches(chat).items():
        is_box = key.endswith("enabled")
        if typed(key) != value and (is_box or key in request.form):
            changes[("chats", str(chat), *key.split("."))] = (
                bool(typed(key)) if is_box else typed(key)
            )
    if ("chats", str(chat), "persona") in changes:
        persona.read(chat.bot.home, typed("persona"))
    if changes and not typed("enabled"):  # Being listed at all would switch it on.
        changes["chats", str(chat), "enabled"] = False
    chat.bot.config.write(changes)
    return done("保存了，两秒内生效。", "chats.show", name=name)


@page.get("/<name>/decisions")
def decisions(name: str) -> str:
    chat = chat_named(name)
    timeline = attention.timeline(chat.bot, chat.id, 100)
    return render_template(
        "decisions.html", chat=chat, timeline=timeline, outlook=proactive.outlook(chat)
    )


@page.get("/<name>/replay")
def replay(name: str) -> ResponseReturnValue:
    chat, trigger = chat_named(name), attention.settings_of(chat_named(name))
    shown = {"chat": chat, "mode": trigger.mode, "preset": trigger.preset}
    if not request.args:
        return render_template("replay.html", **shown | {"mode": "smart"})
    try:
        changes = _changes()
        before, after = (
            attention.replay(
                chat.bot,
                attention.archived_days(chat.bot, chat.id),
                name,
                attention.Trial(chat.id, each),
            )
            for each in ({}, changes)
        )
    except QunyouError as error:
        return render_template("replay.html", error=str(error), **shown), 400
    hours = {f"{hour} 点": counts for hour, counts in enumerate(after.by_hour)}
    charts = {
        "群友的消息": bar_chart({hour: counts["lines"] for hour, counts in hours.items()}),
        "它会插的话": bar_chart({hour: c["join"] + c["repeat"] for hour, c in hours.items()}),
    }
    return render_template("replay.html", before=before, after=after, charts=charts, **shown)


def _changes() -> dict[str, object]:
    picked = {f"trigger.{key}": request.args.get(key) for key in ("mode", "preset")}
    changes: dict[str, object] = {key: value for key, value in picked.items() if value}
    for line in filter(str.strip, request.args.get("more", "").splitlines()):
        key, equals, value = plain(line).partition("=")
        if not equals:
            raise UsageError(f"{line}：要写成 名字=值，一行一个。")
        changes[key.strip()] = parse_value(value, key)
    return changes
