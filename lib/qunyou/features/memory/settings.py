"""The `memory` section."""

from typing import Literal

from qunyou.plugin import Section, setting
from qunyou.settings.fields import TimeOfDay


class MemorySettings(Section, title="记忆"):
    """What the bot learns from a chat, and when."""

    enabled: bool = setting(
        True,
        "启用记忆",
        "Learn and recall. What is said while it is off is never learnt.",
        common=True,
    )
    material: Literal["auto", "interactions", "all"] = setting(
        "auto",
        "从哪些消息学",
        "`interactions`: exchanges with the bot, and what they quote. `all`: every line. "
        "`auto`: `all` in smart mode, else `interactions`.",
    )
    daily_at: TimeOfDay = setting("04:00", "每天整理的时间", "When the daily pass falls due.")
    live: bool = setting(
        True, "聊完就整理", "Also learn once a conversation has been quiet for 10 minutes."
    )
    fade: bool = setting(
        False, "自然遗忘", "Let the group's entries over 3 days old go by chance, day by day."
    )
