"""The name of a chat, and the folder that it is stored in."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

LONGEST_FOLDER = 200


class ChatId(NamedTuple):
    """`group:20001`, `private:10001`, `hermes:TARGET` or `terminal:NAME`."""

    kind: str
    target: str

    @classmethod
    @lru_cache(maxsize=1024)
    def parse(cls, text: str) -> Self:
        """Raise ValueError, with the remedy, if the text names no chat."""
        kind, _, target = unicodedata.normalize("NFKC", text).partition(":")
        chat = cls(kind.strip().lower(), target.strip())
        if chat.on_qq:
            valid = re.fullmatch(r"[1-9][0-9]{0,19}", chat.target) is not None
        else:
            valid = chat.kind in ("hermes", "terminal") and chat.target.isprintable()
        if not (valid and chat.target and len(chat.folder) <= LONGEST_FOLDER):
            raise ValueError(
                f"{text[:60]!r} is not a chat; "
                "write group:NUMBER, private:NUMBER, hermes:TARGET or terminal:NAME"
            )
        return chat

    @classmethod
    def from_folder(cls, name: str) -> Self:
        kind, _, target = name.partition("-")
        return cls.parse(f"{kind}:{unquote(target)}")

    def __str__(self) -> str:
        return f"{self.kind}:{self.target}"

    @property
    def is_group(self) -> bool:
        return self.kind == "group"

    @property
    def on_qq(self) -> bool:
        return self.kind in ("group", "private")

    @property
    def folder(self) -> str:
        return _folder(self)


@lru_cache(maxsize=1024)
def _folder(chat: ChatId) -> str:
    # Windows drops a final dot from a name.
    return f"{chat.kind}-{quote(chat.target, safe='').replace('.', '%2E')}"
