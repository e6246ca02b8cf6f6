"""What it takes to reach a server, with its variables filled in. A change means reconnecting."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from qunyou.features.mcp.settings import McpServer, Transport
from qunyou.masking import add_secrets
from qunyou.plugin import Bot
from qunyou.settings.loading import SECRET_NAME

# Any other may be a key. Masking these would blank out Asia/Shanghai in every chat.
_NO_SECRET = re.compile(
    r"TZ|LANG|LC_\w+|NODE_ENV|\w*(?:TIMEZONE|ENCODING|LEVEL|MODE|REGION|LOCALE|MODEL)"
    r"|accept[\w-]*|content-type",
    re.I,
)
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)\}")


@dataclass(frozen=True)
class Endpoint:
    transport: Transport
    command: str
    cwd: Path
    args: list[str] = field(repr=False)
    env: dict[str, str] = field(repr=False)
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    # Variables that it names and that aren't set.
    missing: list[str]


def endpoint_of(bot: Bot, server: McpServer) -> Endpoint:
    variables, missing = bot.config.current.env, []

    def value_of(found: re.Match[str]) -> str:
        if found[1] not in variables:
            missing.append(found[1])
        elif SECRET_NAME.search(found[1]):
            add_secrets([variables[found[1]]])
        return variables.get(found[1], "")

    def filled(text: str) -> str:
        return _VARIABLE.sub(value_of, text)

    env = {name: filled(value) for name, value in server.env.items()}
    headers = {name: filled(value) for name, value in server.headers.items()}
    url = filled(server.url)
    # A server that rejects `Bearer TOKEN` quotes the token alone.
    add_secrets(word for value in headers.values() for word in value.split()[1:])
    named = (env | headers).items()
    add_secrets(value for name, value in named if not _NO_SECRET.fullmatch(name))
    query = parse_qsl(urlsplit(url).query)
    add_secrets(value for name, value in query if SECRET_NAME.search(name))
    args, cwd = list(map(filled, server.args)), bot.home.resolve(server.cwd)
    return Endpoint(server.transport, filled(server.command), cwd, args, env, url, headers, missing)
