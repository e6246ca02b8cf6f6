from dataclasses import asdict

from qunyou.features.stickers import plugin
from qunyou.plugin import JobRun


@plugin.job("stickers")
def sweep_stickers(run: JobRun) -> None:
    from qunyou.features.stickers.sweep import sweep  # Every job imports this module.

    swept = sweep(run.bot, dry_run=run.dry_run)
    if run.dry_run:
        text = (
            f"{swept.missing} missing, {swept.restored} back. To do: {swept.strays_left} stray "
            f"files, {swept.queue_left} queued, {swept.tagged} to tag, {swept.embedded} to embed."
        )
    else:
        text = (
            f"{swept.missing} missing, {swept.restored} back; stray files: {swept.strays_added} "
            f"added, {swept.strays_left} left; queue: {swept.queue_added} added, "
            f"{swept.queue_rejected} rejected, {swept.queue_left} left; {swept.tagged} tagged, "
            f"{swept.embedded} embedded."
        )
    run.report(text + (f" Left for later: {swept.error}" if swept.error else ""), asdict(swept))
