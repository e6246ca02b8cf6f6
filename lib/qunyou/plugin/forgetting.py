"""Erasing a person from every store, in a way that a crash can't leave half done."""

from qunyou.archive import Erasure
from qunyou.messages import ChatId
from qunyou.plugin.bot import Bot
from qunyou.plugin.ignoring import ignored_file
from qunyou.plugin.registry import in_order

WAIT_SECONDS = 600


def forget_person(bot: Bot, user: str, chat: ChatId | None = None) -> Erasure:
    carry_out(bot, erasure := request_erasure(bot, user, chat))
    return erasure


def request_erasure(bot: Bot, user: str, chat: ChatId | None = None) -> Erasure:
    """Store the request. From then on, nothing older of theirs can come back."""
    erasure = Erasure(user=user, chat=str(chat or ""), time=bot.clock.now())
    bot.archive.forgotten.save(erasure)
    return erasure


def carry_out(bot: Bot, erasure: Erasure) -> None:
    """If it raises, the request stays open, and `finish_forgetting` tries again."""
    with bot.store.lock("forgetting").held(WAIT_SECONDS):
        _carry_out(bot, erasure)


def finish_forgetting(bot: Bot) -> None:
    """Complete the requests whose process died or failed."""
    if any(not request.done for request in bot.archive.forgotten.requests()):
        with bot.store.lock("forgetting").attempt() as taken:
            for request in bot.archive.forgotten.requests() if taken else ():
                if not request.done:
                    _carry_out(bot, request.model_copy(deep=True))


def _carry_out(bot: Bot, erasure: Erasure) -> None:
    chats = [chat for chat in bot.archive.chats() if erasure.reaches(chat)]
    for chat in chats:
        seqs = {*erasure.seqs.get(str(chat), ()), *bot.archive.of(chat).covered_by(erasure)}
        if seqs:
            erasure.seqs[str(chat)] = sorted(seqs)
    bot.archive.forgotten.save(erasure)
    for chat in chats:
        bot.archive.of(chat).erase(erasure)
        with ignored_file(bot.chat(chat)).edit() as ignored:
            ignored.senders.pop(erasure.user, None)
    bot.outbox.forget(erasure.user, erasure.reaches)
    bot.decisions.forget(erasure.user, [ChatId.parse(name) for name in erasure.seqs])
    bot.models.ledger.forget(erasure.user, erasure.chat)
    bot.alerts.forget(erasure.user)
    failure: Exception | None = None
    # A feature that is switched off now may have stored things while it was on.
    plugins = bot.plugins.loaded("upkeep", even_left_out=True)
    for hook in in_order(plugins, lambda plugin: plugin.forget):
        try:
            hook.run(bot, erasure)
        except Exception as error:  # noqa: BLE001  # The other stores still forget; raised below.
            failure = failure or error
    if failure:
        raise failure
    bot.archive.forgotten.save(erasure.model_copy(update={"done": True, "seqs": {}}))
