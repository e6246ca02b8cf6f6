"""What is stored: image files named by SHA-256, and an index of them."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, StringConstraints

from qunyou.errors import WriteFailed
from qunyou.features.stickers.settings import StickerSettings
from qunyou.messages import ChatId
from qunyou.plugin import Bot
from qunyou.settings.fields import ChatName
from qunyou.store import Record, Stamp, stamp

MOST_REJECTED = 5000
# Both form a file's name, so an edited index can't point outside the folder.
Hash = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Suffix = Literal["jpg", "png", "gif", "webp", "bmp"]


class Origin(Record):
    """The message that an image was collected from."""

    chat: ChatName
    user: str
    message: str
    time: AwareDatetime
    # Answers of the vision model that were of no use.
    tries: int = 0


class Sticker(Record):
    hash: Hash
    suffix: Suffix
    description: str = ""
    tags: list[str] = Field(default_factory=list)
    # None for an owner's import, which every chat may use.
    origin: Origin | None = None
    added: AwareDatetime
    uses: int = Field(default=0, ge=0)
    last_used: AwareDatetime | None = None
    banned: bool = False
    missing: bool = False
    # Whether a model has described it, or has been paid to try.
    examined: bool = False
    # Whether its description is only a file's name, which a model's may replace.
    named_by_file: bool = False
    sketch: str = ""

    @property
    def id(self) -> str:
        return self.hash[:8]

    @property
    def text(self) -> str:
        """What it is found by."""
        return " ".join([*self.tags, self.description]).strip()


class Index(Record):
    stickers: list[Sticker] = Field(default_factory=list)
    # Collected images that wait to be judged.
    queue: dict[Hash, Origin] = Field(default_factory=dict)

    def get(self, digest: str) -> Sticker | None:
        return next((each for each in self.stickers if each.hash == digest), None)

    @property
    def held(self) -> int:
        """How many count towards the capacity."""
        return sum(not (each.banned or each.missing) for each in self.stickers)


class Rejected(Record):
    # Why each was turned away, oldest first.
    causes: dict[str, str] = Field(default_factory=dict)


class Shelf:
    """The index's lock also guards the files. A file is written first, and deleted first."""

    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self.folder = bot.store.root / "stickers"
        self.images, self.queue = self.folder / "images", self.folder / "queue"
        self.index = bot.store.document("stickers/index.json", Index)
        self.rejected = bot.store.document("stickers/rejected.json", Rejected)
        self._guard = threading.Lock()
        self._read: tuple[Stamp, list[Sticker]] = None, []

    def stickers(self) -> list[Sticker]:
        """To read only. It costs one `stamp` while the index is unchanged."""
        with self._guard:
            if (current := stamp(self.index.path)) != self._read[0]:
                self._read = current, self.index.read().stickers
            return self._read[1]

    def path(self, sticker: Sticker) -> Path:
        return self.images / f"{sticker.hash}.{sticker.suffix}"

    def may_show(self, sticker: Sticker, chat: ChatId) -> bool:
        if sticker.origin is None or sticker.origin.chat == str(chat):
            return True
        return self._bot.chat(sticker.origin.chat).config(StickerSettings).share

    def can_send(self, sticker: Sticker, chat: ChatId) -> bool:
        usable = (sticker.description or sticker.tags) and not (sticker.banned or sticker.missing)
        return bool(usable) and self.may_show(sticker, chat)

    def drop(self, index: Index, sticker: Sticker) -> None:
        """Within `index.edit()`."""
        _delete(self.path(sticker))
        index.stickers = [each for each in index.stickers if each.hash != sticker.hash]

    def unqueue(self, index: Index, digest: str) -> None:
        """Within `index.edit()`."""
        # One that a kill left half stored would pass for an owner's stray file.
        unlisted = [] if index.get(digest) else self.images.glob(f"{digest}.*")
        for path in (*unlisted, self.queue / digest):
            _delete(path)
        index.queue.pop(digest, None)

    def drop_collected(self, goes: Callable[[Origin], bool]) -> None:
        """Stickers and queued images, by where they came from."""
        if not self.folder.exists():
            return
        with self.index.edit() as index:
            for sticker in index.stickers:
                if sticker.origin and goes(sticker.origin):
                    self.drop(index, sticker)
            for digest in [digest for digest, origin in index.queue.items() if goes(origin)]:
                self.unqueue(index, digest)

    def reject(self, digest: str, cause: str) -> None:
        with self.rejected.edit() as rejected:
            rejected.causes = dict([*rejected.causes.items(), (digest, cause)][-MOST_REJECTED:])


def _delete(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise WriteFailed(path, error) from error
