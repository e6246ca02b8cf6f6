from collections.abc import Iterator

from qunyou.errors import DamagedFile
from qunyou.features.stickers import examining, meanings, plugin
from qunyou.features.stickers.settings import StickerSettings
from qunyou.features.stickers.shelf import Origin, Shelf
from qunyou.plugin import Bot, ChatId, Erasure, Finding


@plugin.check
def stickers_are_whole(bot: Bot, online: bool) -> Iterator[Finding]:
    shelf, config = bot.shared(Shelf), bot.config.current
    try:
        stickers = shelf.index.read().stickers
        shelf.rejected.read()
    except DamagedFile as damage:
        yield Finding("stickers", "failure", str(damage), "Mend that file, or restore a backup.")
        return
    if gone := sum(not shelf.path(each).is_file() for each in stickers):
        remedy = f"Put them back in {shelf.images}, or use `qunyou stickers remove`."
        yield Finding("stickers", "warning", f"{gone} of {len(stickers)} images are gone", remedy)
    else:
        yield Finding("stickers", "ok", f"{len(stickers)} in the library")
    everywhere = (config.general, *config.chats.values())
    collects = any(each.of(StickerSettings).auto_collect for each in everywhere)
    if collects and not examining.can_see(bot):
        detail = "stickers.auto_collect is on, and no model can see images"
        yield Finding("collecting stickers", "warning", detail, "Set models.vision.")


@plugin.forget
def forget_what_they_posted(bot: Bot, erasure: Erasure) -> None:
    def is_theirs(origin: Origin) -> bool:
        there = erasure.reaches(ChatId.parse(origin.chat))
        return there and origin.user == erasure.user and origin.time <= erasure.time

    bot.shared(Shelf).drop_collected(is_theirs)
    meanings.prune(bot)
