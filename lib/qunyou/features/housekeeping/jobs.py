from qunyou.features.housekeeping import plugin
from qunyou.features.housekeeping.tidying import tidy
from qunyou.plugin import JobRun


@plugin.job(order=90)
def tidy_up(run: JobRun) -> None:
    if not run.dry_run:
        tidy(run.bot)
