"""Telling the owner when something is wrong."""

from qunyou.plugin import Plugin

plugin = Plugin("health", parts=["on_qq"])
