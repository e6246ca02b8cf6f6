"""Every model call, from any process: `ledger/DAY.jsonl`, by local day. It holds no chat text.

A call is two lines with one `id`: its reservation, then its result. A reservation with no result
stays spent, since its process may have died after the provider began to charge.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

from qunyou.settings.models import Prices
from qunyou.store import DailyLogs, Store, stamp

Entry = dict[str, Any]
CACHED_WEIGHT = 0.1


@dataclass(frozen=True)
class Usage:
    # `tokens_in` includes the cached ones.
    tokens_in: int = 0
    tokens_cached: int = 0
    tokens_out: int = 0
    images: int = 0
    estimated: bool = False

    @property
    def charged(self) -> int:
        """Tokens as the budget counts them."""
        saved = self.tokens_cached * (1 - CACHED_WEIGHT)
        return round(self.tokens_in - saved + self.tokens_out)

    def yuan(self, prices: Prices) -> float:
        cached = prices.input if prices.cached is None else prices.cached
        fresh = (self.tokens_in - self.tokens_cached) * prices.input
        tokens = fresh + self.tokens_cached * cached + self.tokens_out * prices.output
        return round(tokens / 1e6 + prices.call, 8)


def amount(entry: Entry, key: str) -> float:
    value = entry.get(key)
    return value if isinstance(value, int | float) and value > 0 else 0


class Tally:
    """A day's totals, open reservations included."""

    def __init__(self) -> None:
        self.tokens = self.yuan = self.images = 0.0
        self.chat_tokens: defaultdict[str, float] = defaultdict(float)
        self.turns: Counter[str] = Counter()
        self._causes: set[str] = set()
        self._open: dict[str, Entry] = {}

    def add(self, entry: Entry) -> None:
        if reservation := self._open.pop(str(entry.get("id")), None):
            self._count(reservation, -1)
        if entry.get("outcome") == "reserved":
            self._open[str(entry.get("id"))] = entry
        self._count(entry, 1)
        cause = str(entry.get("cause", ""))
        if cause.startswith("reply:") and cause not in self._causes:
            self._causes.add(cause)
            self.turns[str(entry.get("user"))] += 1

    def _count(self, entry: Entry, sign: int) -> None:
        self.tokens += sign * amount(entry, "charged")
        self.chat_tokens[str(entry.get("chat"))] += sign * amount(entry, "charged")
        self.yuan += sign * amount(entry, "yuan")
        self.images += sign * amount(entry, "images")


class Ledger:
    def __init__(self, store: Store) -> None:
        self.logs = DailyLogs(store.root / "ledger")
        self._lock = store.lock("ledger")
        self._guard = threading.RLock()
        self._tally, self._offset = Tally(), 0
        self._file: tuple[date, int] | None = None

    def tally(self, day: date) -> Tally:
        """Reads only what was added since the last time."""
        with self._guard:
            log = self.logs.on(day)
            size, _, inode = stamp(log.path) or (0, 0, 0)
            if self._file != (day, inode) or size < self._offset:
                self._file, self._tally, self._offset = (day, inode), Tally(), 0
            if size > self._offset:
                for entry, self._offset in log.read_from(self._offset):  # noqa: B020
                    self._tally.add(entry)
            return self._tally

    def append(
        self, day: date, entry: Entry, *, check: Callable[[Tally], None] | None = None
    ) -> None:
        """Add a line. `check` sees the totals under the lock, and may raise to refuse."""
        with self._guard, self._lock.held():
            if check:
                check(self.tally(day))
            self.logs.on(day).append([entry])

    def calls(self, day: date | str) -> Iterator[Entry]:
        """One entry for each call: its result, or else its reservation."""
        return iter({str(entry.get("id")): entry for entry in self.logs.on(day).read()}.values())

    def forget(self, user: str, chat: str = "") -> None:
        """The money stays spent, but not by anyone in particular."""

        def anonymous(entry: Entry) -> Entry:
            theirs = entry.get("user") == user and chat in ("", entry.get("chat"))
            return entry | {"user": ""} if theirs else entry

        for day in self.logs.days():
            with self._guard, self._lock.held():
                self.logs.on(day).rewrite(anonymous)
