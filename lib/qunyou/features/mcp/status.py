"""How each server is doing, as the process that holds the connections tells the others."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field

from qunyou.features.mcp.settings import Transport
from qunyou.plugin import Bot
from qunyou.store import Document, Lock, Record

LONGEST_NAME = 64
# "stopped": no listener or terminal chat is running to connect to it.
State = Literal["off", "stopped", "connecting", "connected", "reconnecting", "failed"]


class RemoteTool(Record):
    name: str
    description: str = ""
    parameters: dict[str, Any] = Field(default_factory=dict)


class ServerStatus(Record):
    name: str
    transport: Transport
    state: State
    # Why it last failed, with secrets masked.
    error: str = ""
    # Those that `include` and `exclude` let through, under the server's own names for them.
    tools: list[RemoteTool] = Field(default_factory=list)


class Published(Record):
    servers: list[ServerStatus] = Field(default_factory=list)


def published(bot: Bot) -> Document[Published]:
    return bot.store.document("cache/mcp.json", Published)


def publisher_lock(bot: Bot) -> Lock:
    """While someone holds it, the file is current."""
    return bot.store.lock("mcp-connections")


def names_for_model(servers: Iterable[ServerStatus]) -> dict[tuple[str, str], str]:
    """`mcp_SERVER_TOOL` by server and tool, as providers allow: 64 of `A-Z a-z 0-9 _ -`."""
    whole = {(s.name, t.name): f"mcp_{s.name}_{t.name}" for s in servers for t in s.tools}
    names = {key: re.sub("[^A-Za-z0-9_-]+", "_", name) for key, name in whole.items()}
    uses = Counter(names.values())
    for key, name in names.items():
        if uses[name] > 1 or len(name) > LONGEST_NAME or not whole[key].isascii():
            mark = hashlib.sha256(ascii(key).encode()).hexdigest()[:8]
            names[key] = f"{name[: LONGEST_NAME - 9]}_{mark}"
    return names
