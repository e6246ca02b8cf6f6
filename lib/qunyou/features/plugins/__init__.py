"""Users' plugins: starting one, and seeing which of them run."""

from qunyou.plugin import Plugin

plugin = Plugin("plugins", parts=["cli", "upkeep"])
