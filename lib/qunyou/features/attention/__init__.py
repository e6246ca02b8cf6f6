"""When to speak."""

from qunyou.features.attention.settings import TriggerSettings
from qunyou.plugin import Plugin

plugin = Plugin(
    "attention",
    settings={"trigger": TriggerSettings},
    parts=["hooks", "commands", "services", "cli", "upkeep"],
)
