"""Every setting, in general or for one chat. It works where the settings don't load."""

import contextlib
import json
from typing import Any

from flask import Blueprint, abort, render_template, request
from flask.typing import ResponseReturnValue

from qunyou.console.edits import Edits
from qunyou.console.forms import Group, settings_form
from qunyou.console.site import bot, done, known_chats, site, typed
from qunyou.errors import SettingsError, UsageError
from qunyou.masking import add_secrets
from qunyou.messages import ChatId
from qunyou.settings.files import parse_yaml, read_environment, read_text
from qunyou.settings.loading import chat_table
from qunyou.settings.variables import write_variables
from qunyou.settings.writing import write_settings

page = Blueprint("settings", __name__, url_prefix="/settings")


def _chat() -> str:
    try:
        return str(ChatId.parse(name)) if (name := request.args.get("chat")) else ""
    except ValueError:
        abort(404)


def _form() -> Group:
    path, general = site().home.config, None
    stored: Any = parse_yaml(read_text(path), str(path))
    with contextlib.suppress(SettingsError):
        general = bot().settings
    if chat := _chat():
        stored = chat_table(stored.get("chats")).get(chat)
    return settings_form(site().plugins.catalog, stored, general, one_chat=bool(chat))


@page.get("")
def show(errors: dict[str, str] | None = None) -> str:
    form, chats, errors = _form(), [], errors or {}
    try:
        chats = known_chats()
    except SettingsError as error:
        errors.setdefault("", str(error))
    shown = {each.name: each.text for each in form.all_inputs() if each.text}
    return render_template(
        "settings.html",
        form=form,
        common=[each for each in form.all_inputs() if each.common],
        chat=_chat(),
        chats=chats,
        shown=request.form.get("shown") or json.dumps(shown, ensure_ascii=False),
        variables=sorted(read_environment(site().home.env)[1]),
        errors=errors,
    )


@page.post("")
def save() -> ResponseReturnValue:
    form, chat = _form(), _chat()
    at = ("chats", chat) if chat else ()
    try:
        edits = Edits(form, request.form, dict(json.loads(request.form["shown"])))
    except SettingsError as error:
        return show({error.key: error.cause}), 400
    except (ValueError, TypeError):
        abort(400)
    changes = {(*at, *path): value for path, value in edits.changes.items()}
    try:
        write_settings(site().home, site().plugins.catalog, changes)
    except SettingsError as error:
        name = edits.input_for(form, error.key.removeprefix(f"chats.{chat}."))
        return show({name: error.cause if name else str(error)}), 400
    text = "保存了，两秒内生效。" if changes else "没有改动。"
    return done(text, "settings.show", **{"chat": chat} if chat else {})


@page.post("/variable")
def set_variable() -> ResponseReturnValue:
    name, value = typed("variable"), typed("value")
    add_secrets([value])
    try:
        write_variables(site().home, {name: value})
    except UsageError:
        return show({"variable": "名字只能用英文字母、数字和下划线，值只能有一行。"}), 400
    return done(f"{name} 保存了。" if value else f"{name} 清空了。", "settings.show")
