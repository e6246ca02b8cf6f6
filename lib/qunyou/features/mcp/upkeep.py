from collections.abc import Iterator

from qunyou.extras import missing_extra
from qunyou.features.mcp import api, plugin
from qunyou.plugin import Bot, Finding


@plugin.check
def servers_answer(bot: Bot, online: bool) -> Iterator[Finding]:
    statuses = api.servers(bot)
    stopped = any(each.state == "stopped" for each in statuses)
    if stopped and (remedy := missing_extra("mcp")):
        yield Finding("MCP", "failure", "servers are set, but can't be used", remedy)
        return
    for each in api.probe(bot) if stopped and online else statuses:
        subject = f"MCP server {each.name}"
        if each.error:
            remedy = f"Check mcp.servers.{each.name}, then send #mcp 重载 or restart."
            yield Finding(subject, "failure", each.error, remedy)
        elif each.state == "connected":
            yield Finding(subject, "ok", f"{len(each.tools)} tools over {each.transport}")
        else:
            yield Finding(subject, "ok", "not tried" if each.state == "stopped" else each.state)
