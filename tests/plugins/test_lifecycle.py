"""What the listener's threads promise to a plugin's code."""


def test_exit_in_background_work_leaves_the_lane_usable(bot, group):
    bot.write(
        "plugins/quitter.py",
        """
import sys
from qunyou.plugin import Plugin

plugin = Plugin("quitter")

@plugin.command("走")
def leave(turn):
    turn.chat.in_background(sys.exit)
    turn.chat.in_background(lambda: turn.say("还在"))
""",
    )
    bot.restart()
    group.member("小林").says("#走")
    assert group.new_messages() == ["还在"]


def test_an_interceptor_that_keeps_quiet_gives_its_own_reason(bot, group):
    bot.write(
        "plugins/nap.py",
        """
from qunyou.plugin import Plugin, Wake

plugin = Plugin("nap")

@plugin.intercept
def sleep(turn):
    return Wake(False, ["having a nap"])
""",
    )
    bot.restart()
    group.member("小林").asks("在吗")
    assert group.new_messages() == []
    decision = next(bot.core.decisions.newest_first())
    assert (decision.action, decision.reasons) == ("quiet", ["having a nap"])
