"""Summaries of what was said while someone was away."""

from typing import Annotated

from pydantic import BeforeValidator

from qunyou.plugin import Plugin, Section, setting
from qunyou.settings.fields import time_of_day


class CatchUpSettings(Section, title="群聊总结"):
    """Summaries of what was said."""

    enabled: bool = setting(False, "启用", "Members may ask with `#总结`.")
    daily_at: Annotated[str, BeforeValidator(lambda at: "" if at == "" else time_of_day(at))] = (
        setting("", "每日总结时间", "Post the last 24 hours' summary in a group at this time.")
    )


plugin = Plugin("catch_up", settings=CatchUpSettings, parts=["commands", "jobs"])
