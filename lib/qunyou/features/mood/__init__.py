"""How it feels about the way it is treated in a chat."""

from qunyou.features.mood.settings import MoodSettings
from qunyou.plugin import Plugin

plugin = Plugin("mood", settings=MoodSettings, parts=["hooks", "upkeep"])
