"""Telling which of the bot's lines repeat what one person wrote."""

import re
from datetime import datetime

from qunyou.messages import Message

# In UTF-8 bytes: five and eight Chinese characters. Anyone might have said something shorter.
SHORTEST = 15
PIECE = 24
_NOT_THEIR_WORDS = re.compile(r"@\S+|\[[^\[\]]{1,40}\]|https?://[^/\s]+")


class Quotations:
    """Finds a short line repeated whole, and any stretch of twice `PIECE` from a long one."""

    def __init__(self) -> None:
        # By how they start: the pieces, and when each was first written.
        self._pieces: dict[bytes, dict[bytes, datetime]] = {}

    def add(self, message: Message) -> None:
        for stretch in _NOT_THEIR_WORDS.split(message.text):
            text = stretch.strip().encode(errors="replace")
            for start in range(0, len(text) - SHORTEST + 1, PIECE):
                piece = text[start : start + PIECE]
                alike = self._pieces.setdefault(piece[:SHORTEST], {})
                alike[piece] = min(alike.get(piece, message.time), message.time)

    def are_in(self, message: Message) -> bool:
        text = message.text.encode(errors="replace")
        return any(
            text.startswith(piece, at) and written <= message.time
            for at in range(len(text) - SHORTEST + 1)
            if (alike := self._pieces.get(text[at : at + SHORTEST]))
            for piece, written in alike.items()
        )
