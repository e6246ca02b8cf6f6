from qunyou.features.memory import plugin
from qunyou.plugin import JobRun


@plugin.job("memory")
def consolidate(run: JobRun) -> None:
    from qunyou.features.memory.daily import run_due  # The tick loads this part too.

    run_due(run)
