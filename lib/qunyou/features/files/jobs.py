from qunyou.features.files import plugin
from qunyou.features.files.saved import remove_old
from qunyou.plugin import JobRun


@plugin.job(order=90)
def remove_old_files(run: JobRun) -> None:
    if not run.dry_run:
        remove_old(run.bot)
