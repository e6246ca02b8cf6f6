"""`update.json`: an update, from when it is asked for until its outcome is told."""

from datetime import datetime, timedelta
from typing import Literal

from pydantic import AwareDatetime

from qunyou.store import Document, Record, Store

# A request that no listener took by then is void, so that it can't surprise a later one.
PATIENCE = timedelta(minutes=2)


class Update(Record):
    stage: Literal["none", "requested", "trying", "updated", "failed"] = "none"
    time: AwareDatetime | None = None
    old: str = ""
    new: str = ""
    commits: int = 0
    # Whether local changes are stashed first.
    stash: bool = False
    # Where it was asked for, until the outcome has been told there.
    chat: str = ""
    why: str = ""

    def is_due(self, now: datetime) -> bool:
        return self.stage == "requested" and bool(self.time and now - self.time < PATIENCE)


def update_file(store: Store) -> Document[Update]:
    return store.document("update.json", Update)
