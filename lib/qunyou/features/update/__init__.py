"""Bringing a checkout up to date, and going back if the new commit doesn't start."""

from qunyou.plugin import Plugin

plugin = Plugin("update", parts=["commands"])
