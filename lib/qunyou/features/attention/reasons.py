"""Why it joined in, or didn't. A phrase that is logged line after line holds no counter."""

from qunyou.decisions import declare

LEFT_TO_THE_GATE = declare(
    "not addressed, so left to the gate",
    "没有人叫我，我隔几句才考虑一次要不要插话",
    "@ it; or raise trigger.talk_value, or set trigger.preset to chatty.",
    "@ 我；或者发 #活跃度 话多",
)
NOT_FOLLOWED = declare(
    "not addressed, unless the gate finds a follow-up",
    "没有人叫我，我只留意刚聊过的人",
    "@ it, reply to it or say a trigger word; or set trigger.mode to smart.",
    "@ 我、回复我或说触发词；或者把 trigger.mode 改成 smart",
)
AT_ANOTHER = declare("it @s someone else", "这句 @ 的是别人")
NO_TEXT = declare("it has no text", "这句没有文字")
COUNTED = declare(
    "line {count} of {needed} before the gate", "攒够 {needed} 句再考虑，现在 {count} 句"
)
OCCUPIED = declare("already weighing an earlier line", "还在考虑前面的话")
RESTING = declare("the gate is resting", "刚决定过不说，先歇一下")
SWITCHED_OFF = declare(
    "talk_value is 0 at this hour",
    "这个时段的发言频率是 0",
    "Raise trigger.talk_value, or change trigger.talk_schedule.",
    "调高 trigger.talk_value，或者改 trigger.talk_schedule",
)

# Why the gate was asked.
LIKELY = declare("probably meant for it", "这句多半是对我说的")
IN_FOCUS = declare("in focus", "我刚说过话，每句都留意")
FADING = declare("fading", "我不久前说过话，还比较留意")
ENOUGH_LINES = declare("{count} new line(s)", "攒了 {count} 句新消息")
IDLE = declare("a lull after unseen lines", "有人说了话之后冷场了")
WAITED = declare("the wait is over", "等了一会儿再看")
YIELDED = declare("yielded to a newer line", "正要开口时有人说话，就重新考虑了")
FOLLOWING = declare("from someone it just answered", "对方刚和我聊过")

# What it answered.
GATE_YES = declare("the gate said to speak", "判断下来可以说一句")
GATE_NO = declare(
    "the gate said not to",
    "判断下来不该插话",
    "@ it: being addressed skips the gate.",
    "直接 @ 我就不用判断了",
)
GATE_WAIT = declare("the gate said to wait {seconds} s", "判断下来先等 {seconds} 秒")
GATE_UNDECIDED = declare("the gate said to wait again", "等过一次还是没到时候，就算了")
GATE_FAILED = declare(
    "the gate failed ({kind})",
    "判断用的模型没有给出结果（{kind}）",
    "Run `qunyou doctor`, and check models.gate.",
    "运行 qunyou doctor，检查 models.gate",
)
CALLED_OFF = declare("called off by a later line", "还没想好，情况就变了")
TOO_LATE = declare("the moment had passed", "时机已经过了")

# What stops it.
TOLD_OFF = declare(
    "a member said to be quiet, until {until}",
    "有人嫌我吵，{until} 之前不插话",
    "Wait, or have an admin send #说话.",
    "等一等，或者管理员发 #说话",
)
BURST_CAP = declare(
    "{limit} unprompted replies in 10 minutes",
    "十分钟里已经插了 {limit} 次话",
    "Wait, or raise trigger.replies_per_10_minutes.",
    "等几分钟，或者调高 trigger.replies_per_10_minutes",
)
SHARE_CAP = declare(
    "{limit} unprompted replies in the last 200 lines",
    "最近 200 条里已经插了 {limit} 次话",
    "Wait for more talk, or raise trigger.replies_per_200_lines.",
    "等大家多聊几句，或者调高 trigger.replies_per_200_lines",
)
DAILY_CAP = declare(
    "{limit} unprompted replies today",
    "今天已经插了 {limit} 次话",
    "Wait for midnight, or raise trigger.replies_per_day.",
    "等到明天，或者调高 trigger.replies_per_day",
)
MODE_CHANGED = declare("trigger.mode was changed meanwhile", "这期间 trigger.mode 改了")
SAVING_BUDGET = declare(
    "the rest of the budget is kept for those who ask",
    "今天剩下的预算留给叫我的人",
    "Raise budget.daily_tokens.",
    "调高 budget.daily_tokens",
)
NO_CAPS = declare(
    "attention.json can't be read or written",
    "记插话次数的文件坏了",
    "Run `qunyou doctor`.",
    "运行 qunyou doctor 检查一下",
)

CHAIN = declare("{people} people sent the same text", "{people} 个人在复读，我跟了一句")
IN_CHAIN = declare("part of a chain that it has joined", "这轮复读我已经跟过了")
AFTERTHOUGHT = declare("it had meant to add a line", "之前想好了要补一句")
