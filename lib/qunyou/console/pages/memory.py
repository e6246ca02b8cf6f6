"""Reading, editing and restoring what it remembers, and forgetting a person."""

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from qunyou.console.phrasebook import chinese
from qunyou.console.site import bot, chat_named, done, known_chats, tell, typed
from qunyou.errors import DamagedFile, QunyouError
from qunyou.features.memory import api as memory
from qunyou.settings.fields import qq_numbers

page = Blueprint("memory", __name__, url_prefix="/memory")


@page.get("")
def index(error: str = "") -> str:
    counts: dict[object, int | None] = {}
    for chat in known_chats():
        try:
            counts[chat.id] = len(memory.read(chat).entries)
        except DamagedFile:
            counts[chat.id] = None
    return render_template("memories.html", counts=counts, error=error)


@page.post("")
def forget() -> ResponseReturnValue:
    try:
        [user] = qq_numbers(typed("user"))
    except ValueError:
        return index("请填一个 QQ 号。"), 400
    if typed("again") != typed("user"):
        return index("两次填的不一样。"), 400
    count = memory.forget(bot(), user)
    return done(f"忘记了，删掉 {count} 条消息。备份和别人说的话不在其中。", "memory.index")


@page.get("/<name>")
def show(name: str, yours: str | None = None) -> str:
    chat, view, damage = chat_named(name), None, ""
    try:
        view = memory.read(chat)
    except DamagedFile as error:
        damage = str(error)
    revisions = memory.history(chat)
    return render_template(
        "memory.html", chat=chat, view=view, damage=damage, revisions=revisions, yours=yours
    )


@page.post("/<name>")
def save(name: str) -> ResponseReturnValue:
    text = typed("text") + "\n"
    try:
        view = memory.save(chat_named(name), text, typed("version"))
    except memory.Conflict:
        return show(name, yours=text), 409
    for problem in view.problems[:3]:
        tell(chinese(problem), "warning")
    return done("保存了。", "memory.show", name=name)


@page.get("/<name>/sources/<int:number>")
def sources(name: str, number: int) -> str:
    chat = chat_named(name)
    lines = memory.sources(chat, number)
    entry = next((each for each in memory.read(chat).entries if each.id == number), None)
    return render_template("sources.html", chat=chat, entry=entry, lines=lines)


@page.post("/<name>/restore")
def restore(name: str) -> ResponseReturnValue:
    memory.restore(chat_named(name), number := request.form.get("number", 0, int))
    return done(f"恢复到了第 {number} 版。", "memory.show", name=name)


@page.post("/<name>/consolidate")
def consolidate(name: str) -> ResponseReturnValue:
    try:
        tally = memory.consolidate(chat_named(name))
    except QunyouError as error:
        tell(f"没整理成：{chinese(str(error))}", "failure")
        return show(name), 409
    changed = f"新增 {tally.added} 条，修改 {tally.updated} 条，删除 {tally.removed} 条"
    return done(f"读了 {tally.messages} 条消息：{changed}。", "memory.show", name=name)
