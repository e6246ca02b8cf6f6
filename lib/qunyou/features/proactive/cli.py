from qunyou.decisions import explain
from qunyou.features.proactive import plugin
from qunyou.plugin.verbs import JSON, Argument, Invocation, chat_id, flag


@plugin.verb(
    "nudge",
    Argument("chat", type=chat_id),
    Argument("text", help="what to bring up"),
    flag("--at-once", "now, rather than at the next tick that the guards allow"),
    JSON,
)
def nudge(run: Invocation) -> int:
    """Ask the bot to bring something up in a chat, in its own words."""
    from qunyou.features.proactive import api

    answer = api.nudge(run.bot.chat(run.args.chat), run.args.text, at_once=run.args.at_once)
    words = "accepted" if answer.accepted else "refused"
    if answer.reason:
        words = f"{words}: {answer.reason.rstrip('.')}. {explain(answer.reason).remedy}".rstrip()
    run.report(words, {"accepted": answer.accepted, "reason": answer.reason})
    return 0 if answer.accepted else 1
