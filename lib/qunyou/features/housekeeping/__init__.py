"""Letting go of what is old, and finishing erasures that were cut short."""

from qunyou.plugin import Plugin

plugin = Plugin("housekeeping", parts=["jobs", "timers"])
