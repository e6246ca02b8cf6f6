"""A chat in the terminal, or in any other place that shows lines of text."""

import re
from collections.abc import Callable

from qunyou.messages import ChatId
from qunyou.networks.base import Bubble, Network

TERMINAL_USER = "operator"
# A model's text must not move the cursor or retitle the window.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Terminal(Network):
    def __init__(self, chat: ChatId, show: Callable[[str], object]) -> None:
        self._chat, self._show = chat, show

    def reaches(self, chat: ChatId) -> bool:
        return chat == self._chat

    def send(self, chat: ChatId, bubble: Bubble) -> str:
        self._show(_CONTROLS.sub("", bubble.text))
        return ""
