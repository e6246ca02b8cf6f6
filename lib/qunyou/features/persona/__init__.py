"""Who the bot is."""

from qunyou.plugin import Plugin

plugin = Plugin("persona", parts=["hooks", "services", "cli", "upkeep"])
