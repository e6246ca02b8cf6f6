"""Stickers (表情包): taking them in, and sending one that fits."""

from qunyou.features.stickers.settings import StickerSettings
from qunyou.plugin import Plugin

plugin = Plugin(
    "stickers",
    settings=StickerSettings,
    parts=["sending", "collecting", "commands", "cli", "jobs", "upkeep"],
)
