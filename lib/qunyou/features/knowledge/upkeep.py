from collections.abc import Iterator
from datetime import datetime

from qunyou.features.knowledge import api, plugin
from qunyou.features.knowledge.entries import Line
from qunyou.features.knowledge.finding import Library
from qunyou.plugin import Bot, Erasure, Finding


@plugin.check
def library_is_whole(bot: Bot, online: bool) -> Iterator[Finding]:
    stats, path = api.stats(bot), bot.shared(Library).file.path
    if stats.damaged_lines:
        numbers = ", ".join(map(str, stats.damaged_lines[:10]))
        detail = f"{path} has damaged lines, which are skipped: {numbers}"
        yield Finding("knowledge", "warning", detail, "Mend or delete those lines.")
    elif stats.embedding_model and stats.embedded < stats.entries:
        detail = f"{stats.embedded:,} of {stats.entries:,} entries have a vector"
        yield Finding("knowledge", "warning", detail, "The tick adds the rest, or import again.")
    else:
        yield Finding("knowledge", "ok", f"{stats.entries:,} entries")


@plugin.forget
def forget_what_they_added(bot: Bot, erasure: Erasure) -> None:
    def is_theirs(line: Line) -> bool:
        if erasure.user.encode() not in line.raw:
            return False
        try:
            author = line.record["author"]
            there = erasure.chat in ("", author["chat"])
            then = datetime.fromisoformat(author["time"]) <= erasure.time
            return bool(there and then and author["user"] == erasure.user)
        except (ValueError, KeyError, TypeError):
            return False

    library = bot.shared(Library)
    if library.file.path.parent.exists():
        library.file.rewrite(lambda lines: (line for line in lines if not is_theirs(line)))
        library.refresh(purge=True)
