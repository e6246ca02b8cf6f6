"""Markdown and mind maps as pictures, with no browser."""

from qunyou.features.render.settings import RenderSettings
from qunyou.plugin import Plugin

plugin = Plugin("render", settings=RenderSettings, parts=["tools", "services", "upkeep"])
