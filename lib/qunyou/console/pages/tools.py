"""What the model is offered in a chat, why not the rest, and the MCP servers."""

from flask import Blueprint, render_template, request

from qunyou.console.site import bot, chat_named, known_chats
from qunyou.features.mcp import api as mcp
from qunyou.features.tools import api as tools

page = Blueprint("tools", __name__, url_prefix="/tools")


@page.route("", methods=["GET", "POST"])
def show() -> str:
    current, name = bot(), request.args.get("chat")
    chat = chat_named(name).id if name else tools.usual_chat(current)
    return render_template(
        "tools.html",
        chat=chat,
        chats=known_chats(),
        tools=tools.tools_in(current, chat),
        servers=mcp.probe(current) if request.method == "POST" else mcp.servers(current),
    )
