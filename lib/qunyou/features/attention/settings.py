"""The `trigger` section."""

from typing import Literal

from qunyou.plugin import Section, setting


class TriggerSettings(Section, title="触发"):
    """What wakes the bot."""

    mode: Literal["strict"] = setting(
        "strict", "模式", "`strict`: only when addressed.", common=True
    )
    words: list[str] = setting(
        list, "触发词", "A line with one of these addresses it.", common=True
    )
    name_wakes: bool = setting(False, "叫名字也算", "Its bare name counts as a trigger word.")
