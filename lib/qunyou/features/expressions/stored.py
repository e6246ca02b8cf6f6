"""`expressions.json`."""

import hashlib

from pydantic import AwareDatetime, Field

from qunyou.plugin import Chat
from qunyou.store import Document, Record


class Expression(Record):
    text: str
    # Of a phrase: when the group says it, and the `seq` of a line that has it.
    situation: str = ""
    seq: int = 0
    # Who used it, so that it goes when any of them is forgotten.
    users: list[str] = Field(default_factory=list)


class Learnt(Record):
    # How far it has read, and when.
    seq: int = 0
    time: AwareDatetime | None = None
    # Phrases, the newest first; words, the most distinctive first.
    phrases: list[Expression] = Field(default_factory=list)
    words: list[Expression] = Field(default_factory=list)
    # Fingerprints of those that an admin deleted, which are never learnt again.
    deleted: list[str] = Field(default_factory=list)


def learnt_file(chat: Chat) -> Document[Learnt]:
    return chat.state("expressions", Learnt)


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.casefold().encode(errors="replace")).hexdigest()[:16]
