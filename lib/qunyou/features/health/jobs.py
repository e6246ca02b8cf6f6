"""The tick is the listener's watchdog."""

import contextlib
import os
from datetime import timedelta

from qunyou.features.health import plugin
from qunyou.features.health.outside import Messenger
from qunyou.features.health.watch import watch
from qunyou.plugin import Bot, JobRun
from qunyou.store import stamp

REPEAT_UNSAVED = timedelta(hours=6)


# Late, so that what the other steps raise goes out too. Always by the real clock.
@plugin.job(order=95)
def keep_watch(run: JobRun) -> None:
    if run.dry_run:
        return
    with run.step("the watchdog"):
        watch(run.bot)
    if run.bot.alerts.is_saved or not _told_lately(run.bot):
        run.bot.shared(Messenger).deliver()


def _told_lately(bot: Bot) -> bool:
    """On a full disk each tick finds the incident anew. A file's date takes no room."""
    lock, now = bot.store.lock("job-tick").path, bot.clock.now().timestamp()
    _, told_ns, _ = stamp(lock) or (0, 0, 0)
    if 0 <= now - told_ns / 1e9 < REPEAT_UNSAVED.total_seconds():
        return True
    with contextlib.suppress(OSError):
        os.utime(lock, (now, now))
    return False
