from collections.abc import Iterator

from qunyou.errors import DamagedFile
from qunyou.features.expressions import plugin
from qunyou.features.expressions.stored import learnt_file
from qunyou.plugin import Bot, Erasure, Finding


@plugin.check
def expressions_can_be_read(bot: Bot, online: bool) -> Iterator[Finding]:
    for chat in bot.chats():
        try:
            learnt_file(chat).read()
        except DamagedFile as damage:
            remedy = "Deleting it loses only what it can learn again."
            yield Finding(f"expressions, {chat}", "failure", str(damage), remedy)


@plugin.forget
def forget_their_expressions(bot: Bot, erasure: Erasure) -> None:
    """What others use too is learnt again from their lines."""
    for chat in filter(erasure.reaches, bot.archive.chats()):
        if (file := learnt_file(bot.chat(chat))).path.exists():
            with file.edit() as learnt:
                learnt.phrases = [each for each in learnt.phrases if erasure.user not in each.users]
                learnt.words = [each for each in learnt.words if erasure.user not in each.users]
