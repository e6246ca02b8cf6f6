"""Why it spoke first, or didn't."""

from qunyou.decisions import declare

OFF = declare(
    "speaking first is switched off",
    "这里没开主动聊天",
    "Set proactive.enabled for this chat, and `enabled` in its state file if that is false.",
    "在设置里打开这个聊天的 proactive.enabled",
)
NO_LISTENER = declare(
    "listener not running", "监听程序没在运行", "Start it with ./run.", "用 ./run 启动它"
)
QQ_OFFLINE = declare(
    "QQ offline", "QQ 不在线", "`qunyou status` tells why.", "用 qunyou status 看看原因"
)
IN_TERMINAL = declare("a terminal chat", "终端里的聊天没法主动发消息")
QUIET_HOURS = declare(
    "quiet hours, until {end}",
    "现在是免打扰时段，到 {end}",
    "See proactive.quiet_hours.",
    "可以改 proactive.quiet_hours",
)
SNOOZED = declare(
    "snoozed, until {end}",
    "说好了 {end} 之前不来找",
    "#来找我 ends that, as does `qunyou snooze CHAT off`.",
    "发 #来找我 就好",
)
UNANSWERED = declare(
    "max_unanswered reached: {count} unanswered",
    "连着 {count} 次没人回我",
    "It goes on once someone answers or addresses it.",
    "有人理我，我就会再来",
)
DAILY_CAP = declare(
    "max_per_day reached: {cap} today",
    "今天已经主动说了 {cap} 次",
    "See proactive.max_per_day.",
    "可以改 proactive.max_per_day",
)
NOBODY_WROTE = declare("nobody has written since its last opener", "上次我开口之后，群里还没人说话")
BUDGET = declare(
    "the budget for unprompted work is spent",
    "今天留给主动说话的额度用完了",
    "Raise the budget, or wait for midnight.",
    "调高预算，或者等到明天",
)
UNDER_WAY = declare("an opener is on its way", "上一句还在发")
COOLING = declare("cooling down, until {end}", "还没到时候，{end} 以后再说")
# As the log has it: in a busy chat, the end of the wait moves with every line.
WAITING = declare(
    "cooling down",
    "离上一条消息还不够久",
    "`qunyou tick --dry-run` shows until when.",
    "用 qunyou tick --dry-run 看要等到几点",
)
RETRYING = declare(
    "cooling down after a failure, until {end}",
    "上次没发成，{end} 以后再试",
    "`qunyou doctor` checks the model and the route.",
    "用 qunyou doctor 检查模型和连接",
)
ACTIVE = declare("active: someone wrote in the last {seconds} s", "{seconds} 秒内刚有人说过话")
LOW_SCORE = declare(
    "score under the threshold",
    "各项打分加起来还不够",
    "`qunyou tick --dry-run` shows the factors.",
    "用 qunyou tick --dry-run 看各项得分",
)

DUE = declare("the wait is over, and the score is enough", "等得够久了，时机也合适")
FORCED = declare("forced", "主人让我现在就说")
NUDGED = declare("nudged", "有人托我提一件事")
FOLLOW_UP = declare("a follow-up is due", "之前记下的事到时间了")
CHECK_IN = declare("the last check-in", "很久没回音了，最后问候一次")

THOUGHT_SILENT = declare("the thought chose silence", "想了想，现在不该打扰")
NO_VITALITY = declare("no topic with life in it", "没有值得聊的话题")
SAME_TOPIC = declare("that topic was raised today", "这个话题今天提过了")
REPEATS = declare("it nearly repeats a recent opener", "写出来的话和之前的太像")
DECLINED = declare("the model declined to speak", "模型写的是不想开口，就没发")
FAILED = declare(
    "the opener failed: {cause}",
    "想开口但没成：{cause}",
    "`qunyou doctor` checks the model and the route.",
    "用 qunyou doctor 检查模型和连接",
)
