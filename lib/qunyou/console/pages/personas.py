"""Editing and importing personas, and trying one before it is saved."""

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from qunyou.console.site import bot, done, site, typed
from qunyou.errors import QunyouError
from qunyou.features.persona import api as persona
from qunyou.settings.files import read_text

page = Blueprint("personas", __name__, url_prefix="/personas")
MOST_TRIED_LINES = 40


@page.get("")
def show() -> str:
    name = request.args.get("name", bot().settings.persona)
    exists = name in persona.names(site().home)
    return _page(name, read_text(persona.path_of(site().home, name)) if exists else "")


@page.post("")
def act() -> ResponseReturnValue:
    name, text, talk = typed("name"), typed("text") + "\n", request.form.getlist("talk")
    trying = typed("action") == "try"
    try:
        if trying:
            talk = [*talk[-MOST_TRIED_LINES:], typed("line") or "在吗"]
            return _page(name, text, [*talk, persona.try_out(bot(), text, talk)])
        persona.save(site().home, name, text, overwrite=name == typed("opened"))
        if typed("action") == "use":
            persona.choose(bot(), name)
    except QunyouError as error:
        errors = {"line" if trying else "text": str(error)}
        return _page(name, text, request.form.getlist("talk"), errors), 400
    return done("保存了，下一句话就生效。", "personas.show", name=name)


@page.post("/import")
def import_card() -> ResponseReturnValue:
    try:
        path = persona.import_card(site().home, request.files["card"].read())
    except QunyouError as error:
        return _page("", "", errors={"card": str(error)}), 400
    return done("导入了。可以先试聊几句。", "personas.show", name=path.stem)


def _page(
    name: str, text: str, talk: list[str] | None = None, errors: dict[str, str] | None = None
) -> str:
    return render_template(
        "personas.html",
        names=persona.names(site().home),
        default=bot().settings.persona,
        name=name,
        opened=request.form.get("opened", name),
        text=text,
        talk=talk or [],
        errors=errors or {},
    )
