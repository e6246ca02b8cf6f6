"""Where Hermes Agent is."""

from pydantic import ConfigDict

from qunyou.settings import Section, setting


class HermesSettings(Section):
    """Hermes Agent, which delivers to `hermes:` chats."""

    model_config = ConfigDict(title="Hermes 投递")

    command: str = setting(
        "",
        "hermes 程序路径",
        "The path of the `hermes` program. Empty: the one on PATH, or in `~/.local/bin`.",
        per_chat=False,
    )
    home: str = setting(
        "",
        "Hermes 数据目录",
        "Its data folder. Empty: `HERMES_HOME`, or `~/.hermes`.",
        per_chat=False,
    )
