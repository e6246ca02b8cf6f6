"""Texts' vectors, in one file: a line of JSON that names the model, then rows of key and vector."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qunyou.errors import QunyouError, WriteFailed
from qunyou.search.ranking import Scores
from qunyou.store import Lock, write_atomic

if TYPE_CHECKING:
    from numpy import dtype
    from numpy.typing import NDArray

# The name of the model that answered, and a vector for each text. Raises QunyouError.
# `functools.partial(bot.models.embed, purpose)` is one.
Embed = Callable[[Sequence[str]], tuple[str, list[list[float]]]]

HEADER_BYTES = 1024
BATCH = 10
ROWS_AT_ONCE = 4096


def text_key(text: str) -> int:
    """A key that depends only on the text, so that an unchanged text is never paid for twice."""
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8]) >> 1


@dataclass
class Filled:
    added: int = 0
    # Texts that the model won't take. They match nothing, and are not sent again.
    refused: int = 0
    # Why it stopped early, such as a spent budget. What was added before is kept.
    error: QunyouError | None = None


class Vectors:
    """A damaged file counts as empty. Asked about another model than its own, it has nothing."""

    def __init__(self, path: Path, lock: Lock) -> None:
        self.path = path
        self._lock = lock

    @property
    def model(self) -> str:
        """Whose vectors these are; "" if there are none. Doesn't load numpy."""
        return self._header()[0]

    def keys(self, model: str) -> set[int]:
        return set(self._rows()["key"].tolist()) if model and model == self.model else set()

    def fill(
        self,
        model: str,
        texts: Iterable[tuple[int, str]],
        embed: Embed,
        progress: Callable[[int], object] = lambda count: None,
    ) -> Filled:
        """Embed the texts whose keys it lacks, storing each batch as it comes.

        The first batch of a new model replaces all of the old one's vectors.
        """
        filled, known = Filled(), self.keys(model)
        missing = (each for each in texts if each[0] not in known)
        try:
            while batch := dict(islice(missing, BATCH)):
                self._fill_batch(model, batch, embed, filled)
                known.update(batch)
                progress(len(batch))
        except QunyouError as error:
            filled.error = error
        return filled

    def nearest(
        self, model: str, vector: Sequence[float], limit: int, among: Collection[int] | None = None
    ) -> Scores:
        """The cosines of the `limit` nearest, of all keys or of those `among`."""
        import numpy as np

        if self._header() != (model, len(vector)):
            return {}
        rows = self._rows()
        if among is not None:
            rows = rows[np.isin(rows["key"], np.fromiter(among, np.int64, len(among)))]
        with np.errstate(all="ignore"):
            cosines = rows["vector"] @ _unit([vector])[0]
        # Exactly 0 is a text that was refused, and beyond 1 is a damaged row.
        valid = np.flatnonzero((cosines != 0) & (np.abs(cosines) < 1.001))
        if len(valid) > limit:
            valid = valid[np.argpartition(-cosines[valid], limit)[:limit]]
        return dict(zip(rows["key"][valid].tolist(), cosines[valid].tolist(), strict=True))

    def remove(self, keys: Collection[int]) -> None:
        """Rewrite the file without these, if it has any of them."""
        if not (keys and self.model):
            return
        import numpy as np

        with self._lock.held():
            kept = ~np.isin(self._rows()["key"], np.fromiter(keys, np.int64, len(keys)))
            if not kept.all():
                # Mapped anew for each block: Windows can't replace a file that is mapped.
                parts = (slice(at, at + ROWS_AT_ONCE) for at in range(0, len(kept), ROWS_AT_ONCE))
                blocks = (self._rows()[part][kept[part]].tobytes() for part in parts)
                write_atomic(self.path, chain([_header_bytes(*self._header())], blocks))

    def delete(self) -> None:
        with self._lock.held():
            self.path.unlink(missing_ok=True)

    def _fill_batch(self, model: str, batch: dict[int, str], embed: Embed, filled: Filled) -> None:
        try:
            answered, vectors = embed(list(batch.values()))
        except QunyouError:
            # If a harmless word fails too, the service is at fault and not the texts: stop.
            answered, [probe] = embed(["hello"])
            _require(model, answered)
            for key, text in batch.items():
                self._fill_one(model, key, text, embed, len(probe), filled)
        else:
            _require(model, answered)
            self._append(model, list(batch), vectors)
            filled.added += len(batch)

    def _fill_one(
        self, model: str, key: int, text: str, embed: Embed, size: int, filled: Filled
    ) -> None:
        try:
            answered, vectors = embed([text])
        except QunyouError:
            answered, vectors = embed(["hello"])[0], [[0.0] * size]
        _require(model, answered)
        self._append(model, [key], vectors)
        filled.added += any(vectors[0])
        filled.refused += not any(vectors[0])

    def _append(self, model: str, keys: list[int], vectors: list[list[float]]) -> None:
        import numpy as np

        rows = np.zeros(len(keys), _row_type(len(vectors[0])))
        rows["key"], rows["vector"] = keys, _unit(vectors)
        with self._lock.held():
            if self._header() != (model, len(vectors[0])):
                write_atomic(self.path, _header_bytes(model, len(vectors[0])))
            try:
                with self.path.open("r+b") as file:
                    torn = (file.seek(0, os.SEEK_END) - HEADER_BYTES) % rows.itemsize
                    file.seek(-torn, os.SEEK_END)
                    file.write(rows.tobytes())
            except OSError as error:
                raise WriteFailed(self.path, error) from error

    def _header(self) -> tuple[str, int]:
        faults = FileNotFoundError, ValueError, KeyError, TypeError, RecursionError
        with contextlib.suppress(*faults), self.path.open("rb") as file:
            header = json.loads(line := file.read(HEADER_BYTES))
            if len(line) == HEADER_BYTES and 0 < header["dimensions"] < 100_000:
                return str(header["model"]), int(header["dimensions"])
        return "", 0

    def _rows(self) -> "NDArray[Any]":
        import numpy as np

        model, dimensions = self._header()
        row = _row_type(dimensions or 1)
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
            if model and (count := (file.seek(0, os.SEEK_END) - HEADER_BYTES) // row.itemsize) > 0:
                return np.memmap(file, row, "r", HEADER_BYTES, (count,))
        return np.zeros(0, row)


def _require(model: str, answered: str) -> None:
    if answered != model:
        raise QunyouError(
            f"the embedding model {model} failed, and the vectors of its fallback {answered} "
            "can't be mixed with its own. Try again when it is back."
        )


def _row_type(dimensions: int) -> "dtype[Any]":
    import numpy as np

    return np.dtype([("key", "<i8"), ("vector", "<f4", (dimensions,))])


def _header_bytes(model: str, dimensions: int) -> bytes:
    line = json.dumps({"model": model, "dimensions": dimensions}).encode()
    return line.ljust(HEADER_BYTES - 1) + b"\n"


def _unit(vectors: Sequence[Sequence[float]]) -> "NDArray[Any]":
    import numpy as np

    matrix = np.nan_to_num(np.array(vectors, np.float64), posinf=0, neginf=0)
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    unit: NDArray[Any] = (matrix / np.where(lengths > 0, lengths, 1)).astype(np.float32)
    return unit
