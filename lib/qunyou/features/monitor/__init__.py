"""The operator's own rules: when a line matches, reply, wake the bot or tell the owner."""

from qunyou.features.monitor.settings import MonitorSettings
from qunyou.plugin import Plugin

plugin = Plugin("monitor", settings=MonitorSettings, parts=["hooks"])
