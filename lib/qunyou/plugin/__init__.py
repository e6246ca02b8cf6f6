"""The plugin contract: all that a plugin imports. See docs/plugins.md."""

from qunyou.archive import Erasure
from qunyou.errors import QunyouError, Refusal
from qunyou.messages import ChatId, Message, Notice, Role
from qunyou.plugin.bot import Bot
from qunyou.plugin.chat import Chat
from qunyou.plugin.commands import UserId
from qunyou.plugin.declaring import Plugin
from qunyou.plugin.turn import Turn, Wake
from qunyou.plugin.upkeep import Finding, JobRun
from qunyou.settings import Section, setting

__all__ = [
    "Bot",
    "Chat",
    "ChatId",
    "Erasure",
    "Finding",
    "JobRun",
    "Message",
    "Notice",
    "Plugin",
    "QunyouError",
    "Refusal",
    "Role",
    "Section",
    "Turn",
    "UserId",
    "Wake",
    "setting",
]
