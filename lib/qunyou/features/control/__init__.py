"""The commands that run the bot from within a chat."""

from qunyou.plugin import Plugin

plugin = Plugin("control", parts=["everyday", "serving"])
