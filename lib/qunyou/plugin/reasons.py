"""Why a message that woke the bot was, or was not, answered."""

from qunyou.decisions import declare

HANDLED = declare("handled without a model", "这条由指令或插件直接处理了")
NO_ONE_WOKE = declare("nothing woke it", "没有什么让我开口的理由")
MERGED = declare("answered with a later line", "和后面几句合在一起回了")
TOO_FAST = declare(
    "over {limit} replies a minute",
    "这个人一分钟里叫了我超过 {limit} 次",
    "Raise limits.replies_per_member_per_minute.",
    "调高 limits.replies_per_member_per_minute",
)
TOO_MANY = declare(
    "over {limit} replies today",
    "这个人今天已经让我回了 {limit} 次",
    "Raise limits.replies_per_member_per_day.",
    "调高 limits.replies_per_member_per_day",
)
LOOPING = declare(
    "ignored as another bot, until {until}",
    "对方回得像另一个机器人，{until} 之前先不理",
    "Raise limits.bot_loop_turns.",
    "调高 limits.bot_loop_turns",
)
BACKLOG = declare("too many turns are waiting", "排队等回复的太多了")
NO_BUDGET = declare(
    "the budget is spent",
    "今天的预算用完了",
    "Raise budget.daily_tokens.",
    "调高 budget.daily_tokens",
)
MODEL_FAILED = declare(
    "the model failed ({kind})",
    "模型没有给出回答（{kind}）",
    "Run `qunyou doctor`.",
    "运行 qunyou doctor 检查一下",
)
TURN_FAILED = declare("the turn failed", "处理的时候出错了", "See the log.", "看看日志")
NO_LONGER_WANTED = declare("the talk moved on", "话题已经过去了")
MISSED = declare("addressed during a gap", "掉线的时候有人叫过我")
