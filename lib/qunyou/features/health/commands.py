from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from qunyou.features.health import plugin
from qunyou.features.health.spending import Total, spending
from qunyou.plugin import Refusal, Role, Turn

MOST_DAYS = 90
MOST_ROWS = 5


@plugin.command("用量", "usage", role=Role.ADMIN, slow=True)
def show_usage(turn: Turn, days: int = 1) -> str:
    """看模型花了多少，可以跟天数；主人私聊时看全部聊天"""
    if not 1 <= days <= MOST_DAYS:
        raise Refusal(f"天数要在 1 到 {MOST_DAYS} 之间。")
    chat, bot = turn.chat, turn.chat.bot
    everywhere = bot.config.current.is_owners_own(chat.id)
    spent = spending(bot, days, None if everywhere else chat.id)
    scope = ("今天" if days == 1 else f"最近 {days} 天") + ("" if everywhere else "这里")
    if not spent.period.calls:
        return f"{scope}还没用过模型。"
    lines = [f"{scope}：{_cost(spent.period)}，缓存命中 {spent.period.cache_hit_rate:.0%}"]
    if cap := bot.settings.budget.daily_tokens:
        lines.append(f"今天的总预算用了 {bot.models.today().tokens / cap:.0%}")
    if spent.period.unpriced_calls:
        lines.append(f"有 {spent.period.unpriced_calls} 次调用的模型没设价格，没算进金额")
    if days > 1:
        used = {day: total for day, total in reversed(spent.by_day.items()) if total.calls}
        lines += _rows("按天", used, lambda day: day[5:], most=7)
    if everywhere:
        lines += _rows("按聊天", spent.by_chat, lambda name: name or "后台")
    names = chat.archive.names()
    lines += _rows("按成员", spent.by_member, lambda user: names.get(user, user or "我自己"))
    lines += _rows("按用途", spent.by_role, str)
    return "\n".join(lines)


def _rows(
    heading: str, table: Mapping[str, Total], label: Callable[[str], str], most: int = MOST_ROWS
) -> Iterator[str]:
    yield f"【{heading}】"
    for key, total in islice(table.items(), most):
        yield f"{' '.join(label(key).split())[:30]}　{_cost(total)}"


def _cost(total: Total) -> str:
    money = f"，¥{total.yuan:.4f}" if total.yuan else ""
    return f"{total.calls} 次，{total.total_tokens:,} token{money}"
