from qunyou.features.knowledge import plugin
from qunyou.plugin import JobRun

EMBEDDED_A_TICK = 200
# A large library must not use up the day's budget before anyone has talked.
BUDGET_SHARE = 0.5


@plugin.job(order=95)
def embed_what_is_left(run: JobRun) -> None:
    """After an import that was cut short, a hand edit, or a change of model."""
    bot = run.bot
    if run.dry_run or run.only_chat or not bot.models.targets("embedding"):
        return
    from qunyou.features.knowledge.meanings import Meanings

    meanings, caps, spent = bot.shared(Meanings), bot.settings.budget, bot.models.today()
    for used, cap in ((spent.tokens, caps.daily_tokens), (spent.yuan, caps.daily_yuan)):
        if cap and used >= cap * BUDGET_SHARE:
            return
    meanings.fill(EMBEDDED_A_TICK)
