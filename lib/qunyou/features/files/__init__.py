"""Files: reading those sent to a chat, keeping them for a day, and sending the owner's."""

from qunyou.features.files.settings import FileSettings
from qunyou.plugin import Plugin

plugin = Plugin("files", settings=FileSettings, parts=["tools", "hooks", "jobs", "upkeep"])
