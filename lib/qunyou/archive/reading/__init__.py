"""Reading chat logs, a message at a time: ours, QQ's exported text and qq-chat-exporter's JSON."""

from qunyou.archive.reading.chat_log import ChatLog
from qunyou.archive.reading.source import BadLog

__all__ = ["BadLog", "ChatLog"]
