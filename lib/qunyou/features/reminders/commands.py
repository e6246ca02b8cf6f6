"""Reminders with no model."""

from typing import Annotated

from qunyou.features.reminders import api, plugin
from qunyou.features.reminders.book import CarriedCall, Reminder
from qunyou.features.reminders.times import When
from qunyou.plugin import Refusal, Role, Turn
from qunyou.prompts import plain_name
from qunyou.turn.history import shorten

MOST_LISTED = 100
LONGEST_LISTED = 60


@plugin.command(
    "提醒",
    "remind",
    example=("#提醒 明天8点 交报告", "好，3月4日 周三 08:00 提醒你：交报告（编号 1）"),
)
def remind(turn: Turn, line: str = "") -> str:
    """定一个提醒：10分钟后、周五 20:00、每天 9:00 都行"""
    from qunyou.features.reminders.parsing import read_when

    when, text = read_when(line, turn.now)
    # A command's words come without its mentions.
    names = turn.chat.archive.names() if turn.message.mentions else {}
    others = [user for user in turn.message.mentions if user != turn.chat.self_id]
    named = [f"@{names[user]}" for user in others if user in names]
    return set_for(turn, when, " ".join([text, *named]) if text else "")


@plugin.command("提醒列表", "reminders", example=("#提醒列表", "这里没有提醒。"))
def list_reminders(turn: Turn) -> str:
    """看看你在这里定的提醒；管理员能看到所有人的"""
    found = api.pending(turn.chat.bot, turn.chat.id, _only_of(turn))
    lines = [_listed(turn, each) for each in found[:MOST_LISTED]]
    lines += [f"还有 {len(found) - MOST_LISTED} 个更晚的。"] if len(found) > MOST_LISTED else []
    return "\n".join(lines) or ("你在这里没有提醒。" if _only_of(turn) else "这里没有提醒。")


@plugin.command("取消提醒", "unremind")
def cancel_reminder(turn: Turn, number: Annotated[int, "编号"]) -> str:
    """按编号取消一个提醒"""
    if gone := api.cancel(turn.chat.bot, number, turn.chat.id, _only_of(turn)):
        return f"好，取消了：{shorten(gone.text, LONGEST_LISTED)}"
    raise Refusal("没有你能取消的这个编号，用 #提醒列表 看看。")


def set_for(turn: Turn, when: When, text: str, call: CarriedCall | None = None) -> str:
    """Returns the confirmation, which states the time as it was understood."""
    reminder = api.add(turn.chat, turn.user, turn.name, when, text, call)
    notes = [f"编号 {reminder.id}", f"到时还会用 {call.tool}" if call else "", when.caveat]
    schedule = api.spoken_schedule(reminder, turn.now)
    gap = "" if reminder.days else " "
    return f"好，{schedule}{gap}提醒你：{reminder.text}（{'；'.join(filter(None, notes))}）"


def _only_of(turn: Turn) -> str:
    return "" if turn.role >= Role.ADMIN else turn.user


def _listed(turn: Turn, reminder: Reminder) -> str:
    whose = "" if reminder.user == turn.user else f"（{plain_name(reminder.name)}）"
    text = " ".join(shorten(reminder.text, LONGEST_LISTED).split())
    return f"{reminder.id}. {api.spoken_schedule(reminder, turn.now)} {text}{whose}"
