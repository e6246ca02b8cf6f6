"""Requests to be friends or join a group, passed on to the owners."""

from qunyou.plugin import Plugin, Section, setting


class RequestSettings(Section, title="好友与加群申请"):
    """Passing requests on to the owners."""

    enabled: bool = setting(False, "启用", "They answer with `#同意 N` or `#拒绝 N`.")


plugin = Plugin("requests", settings=RequestSettings, parts=["hooks", "upkeep"])
