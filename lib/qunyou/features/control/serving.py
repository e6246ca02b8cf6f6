"""The owner's commands: where the bot serves, whom it drops, and restarting."""

from qunyou.errors import SettingsError
from qunyou.features.control import plugin
from qunyou.plugin import Bot, ChatId, Refusal, Role, Turn, UserId
from qunyou.settings import Config, load_config
from qunyou.settings.writing import Changes


def _serve(bot: Bot, group: ChatId, *, wanted: bool) -> None:
    """A group that is switched off keeps its other settings, for when it is switched on again."""

    def changes(config: Config) -> Changes:
        key = ("chats", str(group), "enabled")
        if not wanted:
            return {key: False}
        return {key: None if group in config.chats and config.general.enabled else True}

    bot.config.write(changes)


def _this_group(turn: Turn) -> ChatId:
    if not turn.chat.id.is_group:
        raise Refusal("这个指令要在群里用。")
    return turn.chat.id


def _numbered(number: int) -> ChatId:
    if number <= 0:
        raise Refusal("群号不对。")
    return ChatId("group", str(number))


@plugin.command(
    "启用本群",
    "enable",
    role=Role.OWNER,
    anywhere=True,
    example=("#启用本群", "好，这个群我在了。"),
)
def enable_here(turn: Turn) -> str:
    """开始在这个群里工作"""
    _serve(turn.chat.bot, _this_group(turn), wanted=True)
    return "好，这个群我在了。"


@plugin.command(
    "停用本群", "disable", role=Role.OWNER, example=("#停用本群", "好，这个群我不再记录和回复。")
)
def disable_here(turn: Turn) -> str:
    """不再记录和回复这个群"""
    _serve(turn.chat.bot, _this_group(turn), wanted=False)
    return "好，这个群我不再记录和回复。"


@plugin.command(
    "全局方案添加白名单群组",
    "allow-group",
    role=Role.OWNER,
    example=("#全局方案添加白名单群组 20002", "好，那个群启用了。"),
)
def enable_group(turn: Turn, number: int) -> str:
    """按群号启用一个群"""
    _serve(turn.chat.bot, _numbered(number), wanted=True)
    return "好，那个群启用了。"


@plugin.command(
    "全局方案删除白名单群组",
    "deny-group",
    role=Role.OWNER,
    example=("#全局方案删除白名单群组 20002", "好，那个群停用了。"),
)
def disable_group(turn: Turn, number: int) -> str:
    """按群号停用一个群"""
    _serve(turn.chat.bot, _numbered(number), wanted=False)
    return "好，那个群停用了。"


@plugin.command("屏蔽", "block", role=Role.OWNER)
def block(turn: Turn, user: UserId) -> str:
    """不再理会某人，也不记录"""
    if user in turn.chat.settings.owners:
        raise Refusal("主人不能被屏蔽。")
    turn.chat.bot.config.write(lambda config: _blocked({*config.general.access.blocked, user}))
    return "好，屏蔽了。"


@plugin.command("解除屏蔽", "unblock", role=Role.OWNER)
def unblock(turn: Turn, user: UserId) -> str:
    """取消屏蔽"""
    turn.chat.bot.config.write(lambda config: _blocked({*config.general.access.blocked} - {user}))
    return "好，解除了。"


def _blocked(users: set[str]) -> Changes:
    return {("access", "blocked"): sorted(map(int, users))}


@plugin.command("重启", "restart", role=Role.OWNER)
def restart(turn: Turn) -> None:
    """重启我，并重新加载插件"""
    if (request_restart := turn.chat.bot.request_restart) is None:
        raise Refusal("这里不能重启，请退出后再运行。")
    try:
        load_config(turn.chat.bot.home, turn.chat.bot.plugins.catalog)
    except SettingsError:
        raise Refusal("设置文件里有错，这样重启会起不来。先改对再重启。") from None
    turn.say("好，马上回来。")
    request_restart()
