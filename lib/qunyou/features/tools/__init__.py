"""Telling the operator which tools the model is offered, and why not the others."""

from qunyou.plugin import Plugin

plugin = Plugin("tools", parts=["cli", "upkeep"])
