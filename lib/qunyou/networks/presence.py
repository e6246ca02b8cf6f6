"""What the listener says of itself in `listener.json`, for the other processes to read."""

from pydantic import AwareDatetime

from qunyou.store import Document, Record, Store

NOT_RUNNING = "the listener is not running. Start it with ./run, or `qunyou listen`."


class Presence(Record):
    pid: int = 0
    started: AwareDatetime | None = None
    # Its latest sign of life, renewed every minute.
    beat: AwareDatetime | None = None
    stopped: bool = False
    self_id: str = ""
    implementation: str = ""
    abilities: tuple[str, ...] = ()
    connected: bool = False
    online: bool = False
    # Why QQ can't be reached, with the remedy, and since when.
    problem: str = ""
    problem_since: AwareDatetime | None = None
    # Everything said before this is archived; a refill starts here.
    heard_until: AwareDatetime | None = None


def presence_file(store: Store) -> Document[Presence]:
    return store.document("listener.json", Presence)


def listener_runs(store: Store) -> bool:
    """By its lock, which a kill releases, rather than by what it last wrote."""
    return store.lock("listener").is_held()


def qq_problem(store: Store) -> str:
    """Why a message for QQ can't go out now; empty if it can."""
    return presence_file(store).read().problem if listener_runs(store) else NOT_RUNNING
