"""Choosing what a prompt is told. Reading never writes."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from qunyou.features.memory.entries import Entry, Memory
from qunyou.features.memory.file import MemoryFile
from qunyou.features.memory.progress import progress_file
from qunyou.features.memory.withdrawn import SHORTEST_NAME
from qunyou.plugin import Chat
from qunyou.prompts import label, quote, spoken_time
from qunyou.search import rank
from qunyou.turn.history import shorten

MEMBER_FACTS = 8
GROUP_FACTS = 6
MOST_CHARACTERS = 1200
LONGEST_FACT = 200
LONGEST_QUERY = 500
HALF_LIFE = timedelta(days=60)
# A promise that nobody closed stops being brought up so long after its time.
OPEN_FOR = timedelta(days=7)


def usable(chat: Chat, memory: Memory) -> list[Entry]:
    """Less what has expired, and what is about members who switched their memory off."""
    off, now = progress_file(chat).read().switched_off, chat.now
    return [entry for entry in memory if entry.is_current(now) and entry.user not in off]


def ranked(entries: Sequence[Entry], about: str, now: datetime) -> list[Entry]:
    """Best first. What the talk is about outweighs importance, and importance outweighs age."""
    relevance = rank(about[-LONGEST_QUERY:], [entry.text for entry in entries])
    top = max(relevance.values(), default=0) or 1

    def score(at: int) -> float:
        freshness = 0.5 ** max((now - entries[at].updated) / HALF_LIFE, 0)
        return relevance.get(at, 0) / top + 0.5 * entries[at].importance + 0.15 * float(freshness)

    return [entries[at] for at in sorted(range(len(entries)), key=score, reverse=True)]


def matching(entries: Sequence[Entry], query: str, names: Mapping[str, str]) -> list[Entry]:
    """Those that share a word with the query, best first. A member's name finds their facts."""
    scores = rank(query[:LONGEST_QUERY], [f"{names.get(e.owner, '')} {e.text}" for e in entries])
    return [entries[at] for at in sorted(scores, key=scores.__getitem__, reverse=True)]


def choose(
    entries: Sequence[Entry], about: str, users: Collection[str], now: datetime
) -> list[Entry]:
    """In the order in which to give them room: the best of each kind, then the next of each."""
    promises = [
        e for e in entries if e.section == "promises" and not (e.due and now - e.due > OPEN_FOR)
    ]
    promises = ranked(promises, about, now)
    promises.sort(key=lambda entry: entry.user not in users)
    theirs = ranked([e for e in entries if e.owner and e.owner in users], about, now)
    shared = ranked([e for e in entries if e.section in ("stable", "recent")], about, now)
    kinds = (theirs[:MEMBER_FACTS], shared[:GROUP_FACTS], promises)
    return [
        entry
        for _, _, entry in sorted(
            (place, kind, entry)
            for kind, some in enumerate(kinds)
            for place, entry in enumerate(some)
        )
    ]


def as_text(
    entries: Sequence[Entry], names: Mapping[str, str], now: datetime, most: int = MOST_CHARACTERS
) -> str:
    """As many as fit, a line for each member and section."""
    lines: dict[str, str] = {}
    for entry in entries:
        lead = "约定" if entry.section == "promises" else "这里"
        lead = label(names.get(entry.owner, ""), entry.owner) if entry.owner else lead
        due = f"（{spoken_time(entry.due.astimezone(now.tzinfo or UTC))}）" if entry.due else ""
        fact = quote(shorten(entry.text, LONGEST_FACT)) + due
        size = len(fact) + (0 if lead in lines else len(lead) + 2)
        if size <= most:
            lines[lead], most = lines.get(lead, "") + fact, most - size
    return "\n".join(f"{lead}：{facts}" for lead, facts in lines.items())


def recall(chat: Chat, about: str, users: Sequence[str]) -> str:
    memory, now = chat.local(MemoryFile).current(), chat.now
    names = names_in(chat, memory)
    named = {u for u, name in names.items() if len(name) >= SHORTEST_NAME and name in about}
    people = {*users, *named} if chat.id.is_group else names.keys() | users
    lead = "【记忆】用得上再提\n"
    chosen = choose(usable(chat, memory), about, people, now)
    text = as_text(chosen, names, now, MOST_CHARACTERS - len(lead))
    return text and lead + text


def names_in(chat: Chat, memory: Memory) -> dict[str, str]:
    """Of the members who have a section, as they go by now."""
    heard = chat.archive.names()
    return {user: heard.get(user, name) for user, name in memory.names().items()}
