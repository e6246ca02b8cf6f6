from qunyou.features.expressions import api, plugin
from qunyou.plugin import Refusal, Role, Turn


@plugin.command("表达", "expressions", example=("#表达", "还没学到这里的说法。"))
def list_expressions(turn: Turn) -> str:
    """看看我从这个群学到的说法"""
    chat = turn.chat
    learnt = [
        each
        for each in api.expressions(chat)
        if not chat.bot.outbound.is_blocked(chat.id, f"{each.situation} {each.text}")
    ]
    if not learnt:
        return "还没学到这里的说法。"
    lines = [f"「{each.text}」{each.situation}" for each in learnt if each.situation]
    if words := [each.text for each in learnt if not each.situation]:
        lines.append(f"常用词：{'、'.join(words)}")
    if turn.role >= Role.ADMIN:
        lines.append(f"不想让我学哪个，就发：#表达 删除 {learnt[0].text}")
    return "\n".join(lines)


@plugin.command("表达 删除", "删除表达", "expressions delete", role=Role.ADMIN)
def delete_expression(turn: Turn, text: str) -> str:
    """删掉一个学到的说法，以后也不再学"""
    if not api.delete(turn.chat, text.strip("「」 ")):
        raise Refusal("没学过这个。发 #表达 看看有哪些。")
    return "好，删了，以后也不学它。"
