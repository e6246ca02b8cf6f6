"""Picking up a group's own words and turns of phrase."""

from qunyou.features.expressions.settings import ExpressionSettings
from qunyou.plugin import Plugin

plugin = Plugin("expressions", settings=ExpressionSettings, parts=["hooks", "commands", "upkeep"])
