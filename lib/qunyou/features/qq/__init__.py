"""What the model can do on QQ besides talk."""

from qunyou.plugin import Plugin

plugin = Plugin("qq", parts=["gestures", "moderating", "lookups", "profile", "red_packets"])
