from collections.abc import Iterator

from qunyou.features.files import plugin, saved
from qunyou.features.files.settings import FileSettings
from qunyou.plugin import Bot, ChatId, Erasure, Finding


@plugin.check
def folders_are_there(bot: Bot, online: bool) -> Iterator[Finding]:
    config = bot.config.current
    everywhere = (config.general, *config.chats.values())
    for root in sorted({root for each in everywhere for root in each.of(FileSettings).roots}):
        if (folder := bot.home.resolve(root)).is_dir():
            yield Finding("files.roots", "ok", str(folder))
        else:
            remedy = "Make that folder, or correct the setting."
            yield Finding("files.roots", "warning", f"there is no folder {folder}", remedy)
    if files := saved.saved_files(bot):
        yield Finding("incoming files", "ok", f"{len(files)} saved, each for a day")


@plugin.forget
def forget_their_files(bot: Bot, erasure: Erasure) -> None:
    folder = ChatId.parse(erasure.chat).folder if erasure.chat else ""

    def is_theirs(file: saved.Saved) -> bool:
        in_reach = folder in ("", file.path.parent.name)
        return in_reach and file.user == erasure.user and file.time <= erasure.time.timestamp()

    saved.remove(bot, is_theirs)
