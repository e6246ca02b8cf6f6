"""Seeing, drawing and speaking."""

from qunyou.features.media.settings import MediaSettings
from qunyou.plugin import Plugin

plugin = Plugin("media", settings=MediaSettings, parts=["tools", "services"])
