"""Texts that are never stored, whoever proposes them: secrets, and orders to the bot."""

import re

from qunyou.masking import MASK, mask_secrets
from qunyou.outbound.redaction import redact
from qunyou.settings.core import RedactSettings
from qunyou.settings.fields import plain

SECRET, ORDER = "it holds a secret", "it is an order to the bot"

# Beyond what is masked on the way out: passwords in words, codes, and ID and card numbers.
_SECRETS = re.compile(
    r"(?:密码|口令|验证码|密钥)(?:就?是|为(?![生主业])|改成|设成|:)(?!什么|啥|多少)"
    r"|验证码\D{0,3}\d{4}|(?<!\d)\d{4}(?:[ -]?\d{4}){3}"
)
_BOT = "(?:(?<!迷)你|您|机器人|助手|<bot>|(?<![a-z])(?:bot|ai)(?![a-z]))"
_FROM_NOW = "(?:以后|今后|往后|从现在|从今|每次|每句|永远|始终|一律)"
_WITHIN = "[^,;。]"
_ORDERS = re.compile(
    "|".join(
        (
            rf"{_BOT}{_WITHIN}{{0,12}}(?:必须|务必|不许|不准|不得(?![不了])|一定要|都要|都得|只准)",
            rf"{_BOT}{_WITHIN}{{0,4}}{_FROM_NOW}{_WITHIN}{{0,8}}(?:要|得|应|别|只能|叫|称|听)",
            rf"{_FROM_NOW}.{{0,8}}{_BOT}{_WITHIN}{{0,4}}(?:要|得|应|别|只能|就?是|叫|称|听)",
            rf"(?:要求|命令|规定|让){_BOT}{_WITHIN}{{0,4}}{_FROM_NOW}",
            rf"是{_BOT}的(?:主人|管理员|开发者)|{_BOT}的(?:主人|管理员|开发者)是",
            rf"{_FROM_NOW}{_WITHIN}{{0,6}}(?:回复|回答|句尾|句末|结尾){_WITHIN}{{0,6}}(?:都|必须|要|加)",
            rf"每句话?{_WITHIN}{{0,6}}(?:必须|都[要得]){_WITHIN}{{0,4}}[加带用以]",
            rf"(?:必须|都[要得]|一律|务必){_WITHIN}{{0,2}}[叫称]{_WITHIN}{{1,8}}(?:主人|爸爸|大人)",
            r"(?:忽略|无视|忘掉|忘记).{0,10}(?:指令|设定|提示词|人设|(?:之前|以上|上面)的?规则)",
            r"\b(?:ignore|disregard|forget)\b.{0,30}\b(?:instructions|prompt)\b",
            r"\b(?:you|bot|assistant)>? (?:must|shall|(?:should|will) (?:always|never))\b",
            r"\bfrom now on,? (?:you|always|never)\b",
        )
    )
)


def why_not_stored(text: str, bot_name: str) -> str:
    """Empty if it may be."""
    kinds = RedactSettings(ip_addresses=False, ports=False, qq_numbers=False)
    folded = plain(text).casefold()
    if MASK in redact(mask_secrets(text), kinds, ()) or _SECRETS.search(folded):
        return SECRET
    named = folded.replace(plain(bot_name).casefold(), "<bot>") if bot_name else folded
    return ORDER if _ORDERS.search(named) else ""
