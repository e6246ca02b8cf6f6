"""Telling the owner when something is wrong, and what the bot has cost."""

from qunyou.features.health.settings import AlertSettings
from qunyou.plugin import Plugin

plugin = Plugin(
    "health",
    settings={"alerts": AlertSettings},
    parts=["on_qq", "timers", "commands", "jobs", "upkeep"],
)
