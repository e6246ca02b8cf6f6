"""Answering a poke with a poke and a stock line, in place of a model's turn."""

from qunyou.plugin import Plugin, Section, setting


class PokeBackSettings(Section, title="戳回去"):
    """Answering a poke without the model."""

    enabled: bool = setting(False, "启用", "Poke back, with one of the persona's lines.")
    cooldown_seconds: float = setting(
        30, "冷却（秒）", "Further pokes in a chat get nothing for this long.", ge=1, le=86400
    )


plugin = Plugin("poke_back", settings=PokeBackSettings, parts=["hooks"])
