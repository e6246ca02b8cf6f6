"""Whether a line that is aimed at the bot praises or abuses it."""

import re
from typing import Literal

# "cool" is praise withheld, as in 不喜欢你.
Tone = Literal["praise", "abuse", "cool", "plain"]
LONGEST_READ = 300

_THANKS = r"谢谢|多谢|感谢|谢啦|谢了|辛苦了|辛苦啦|thanks|thank you|thx"
_PRAISE = (
    r"喜欢你|爱你|厉害|可爱|聪明|靠谱|贴心|优秀|机智|棒|真好|最好了|真行|好强|太强|牛[逼啊批]?|真乖|好乖"
    r"|[干做说]得[好漂]亮?|点赞|真不错|love you|good (?:bot|job)|well done|awesome|great|smart|cute"
)
_ABUSE = (
    r"傻[逼比瓜子叉]?|煞笔|蠢[货猪]?|笨[蛋猪]?|废物|垃圾|白痴|智障|弱智|脑残|有病|没用|滚[蛋开]?|去死|恶心"
    r"|讨厌你|烦死|真烦|好烦"
    r"|(?<![a-z])sb(?![a-z])|stupid|idiot|useless|hate you|bad bot|fuck you|dumb"
)
_WORD = re.compile(f"(?P<thanks>{_THANKS})|(?P<praise>{_PRAISE})|(?P<abuse>{_ABUSE})")
_CLAUSE_END = re.compile(r"[,.!?;，。！？；、…~～\n]+|(?<=[^\x00-\x7f])\s+")
_NEGATED = re.compile(
    r"(?:(?<!是)不|没有?|(?<!特)别|算不上|谈不上|\bnot|n't|\bnever|\bno)[^不]{0,5}$"
)
# What may stand around the word when the clause is about the bot and nothing else.
_AROUND = re.compile(
    r"(?:[你您我真太好很挺超最也还就可是个的了啊呀吧啦哦呢死透么这那怎都才不没有别哈嘿哇大小\W\d]"
    r"|他妈|特么|回答得?"
    r"|一点|特别|非常|简直|实在|确实|果然|觉得|机器人|东西|玩意儿?|家伙|算不上|谈不上"
    r"|\b(?:you|are|re|so|such|an?|i|really|very|not|don|t|do|bot|the|that|s)\b)*"
)


def tone_of(words: str, name: str) -> Tone:
    """Abuse outweighs praise. Words about anything else, as in 垃圾分类, are neither."""
    text = words[:LONGEST_READ].casefold()
    if not _WORD.search(text):
        return "plain"
    tones = set(map(_tone_of_clause, _CLAUSE_END.split(text.replace(name.casefold(), "你"))))
    ranked: tuple[Tone, ...] = ("abuse", "cool", "praise")
    return next((tone for tone in ranked if tone in tones), "plain")


def _tone_of_clause(clause: str) -> Tone:
    if not (found := _WORD.search(clause)):
        return "plain"
    if found.lastgroup != "thanks" and not _AROUND.fullmatch(_WORD.sub(" ", clause)):
        return "plain"
    negated = _NEGATED.search(clause[: found.start()])
    if found.lastgroup == "abuse":
        return "plain" if negated else "abuse"
    return "cool" if negated else "praise"
