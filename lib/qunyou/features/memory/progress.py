"""`memory.json`: what the job has done in a chat, and whose lines it must leave alone."""

from datetime import date

from pydantic import AwareDatetime, Field

from qunyou.features.memory.entries import Marks
from qunyou.plugin import Chat
from qunyou.store import Document, Record


class Choice(Record):
    """A member's say in what is learnt from them here."""

    off: bool = False
    # They cleared their memory, or switched it back on, after this `seq`.
    after_seq: int = 0


class Progress(Record):
    # A copy that no editor holds, so that saving an old `memory.md` rewinds nothing.
    marks: dict[str, int] = Field(default_factory=dict)
    # The last day whose pass was completed, and when a model was last asked.
    day: date | None = None
    tried: AwareDatetime | None = None
    # Tries in a row whose answer was cut off or never came. Chunks shrink with them.
    overruns: int = Field(0, ge=0)
    # Tries in a row whose answer was no JSON object.
    prose_answers: int = Field(0, ge=0)
    # An admin cleared the group's memory after this `seq`.
    cleared_seq: int = 0
    # Whether memory was last seen switched off, and the last `seq` said while it was.
    off: bool = False
    after_seq: int = 0
    members: dict[str, Choice] = Field(default_factory=dict)
    # The `seq` of messages that the provider would not take.
    set_aside: list[int] = Field(default_factory=list)

    @property
    def known_marks(self) -> Marks:
        return Marks(**{name: self.marks[name] for name in Marks._fields if name in self.marks})

    @property
    def switched_off(self) -> set[str]:
        return {user for user, choice in self.members.items() if choice.off}


def progress_file(chat: Chat) -> Document[Progress]:
    return chat.state("memory", Progress)


def note_switch(chat: Chat, enabled: bool, last_seq: int) -> None:
    """Record whether memory is on. If it was off, all up to `last_seq` was said while it was."""
    if progress_file(chat).read().off == enabled:
        with progress_file(chat).edit() as progress:
            if progress.off and enabled:
                progress.after_seq = last_seq
            progress.off = not enabled
