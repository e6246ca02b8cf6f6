"""Masking what should not be said aloud, and leaving what only looks like it."""

import ipaddress
import re
import unicodedata
from collections.abc import Container, Iterable

from qunyou.masking import MASK
from qunyou.settings.core import RedactSettings

# `\b` doesn't fall between Chinese and digits, so every edge here is spelled out.
_START = r"(?<![A-Za-z0-9_])"
_VALUE = r"[A-Za-z0-9!@#$%^&*_+=.?~-]"
_OPEN = r"[\"'“「`*]{0,2}"
_IS = r"(?:(?:是|为|就是|改成了?|改为|改到了?|设成了?|设为|设置为|is(?= ))[:：]?|[:：=])"

_KEY_SHAPES = re.compile(
    rf"{_START}(?:(?:sk|pk|rk|tvly|xox[abps])-(?![a-z]{{1,12}}(?:-[a-z]{{1,12}}){{2,9}}(?![\w-]))"
    r"[A-Za-z0-9_-]{16,}|gh[pousr]_[A-Za-z0-9]{20,}"
    r"|github_pat_\w{20,}|hf_[A-Za-z0-9]{30,}|AIza[A-Za-z0-9_-]{30,}|AKIA[A-Z0-9]{16}"
    r"|[0-9a-f]{32}\.[A-Za-z0-9]{16}|eyJ[\w-]{10,4000}\.[\w-]{10,}\.[\w-]{10,})",
    re.A,
)
_NAMED_KEY = re.compile(
    rf"((?:api[ _-]?key|secret(?:[ _-]?key)?|token|bearer|密钥|令牌)[\"']? ?{_IS}? ?{_OPEN})"
    r"(?=[A-Za-z_./+-]{0,99}[0-9])[A-Za-z0-9_./+=-]{16,}",
    re.I,
)
_PASSWORD = re.compile(
    # A share link's `?pwd=` is its way in, and meant to be passed on.
    rf"((?:密码|口令|(?<![A-Za-z])(?:password|passwd|(?<![?&])pwd))[\"']? ?({_IS})? ?{_OPEN})"
    rf"({_VALUE}(?:{_VALUE}|[/()](?=[A-Za-z0-9])){{3,}}+)(?! ?(?:位|个|次|字符|加密|哈希|算法))",
    re.I,
)
_PASSWORD_IN_LINK = re.compile(r"(://[^\s/:@]{1,64}:)[^\s/@]{1,128}(?=@)")
_ROOT_LOGIN = re.compile(
    rf"{_START}root(?:@[A-Za-z0-9.:-]+| ?[/:：] ?(?=[A-Za-z]{{0,40}}[0-9!@#$%^&*]){_VALUE}{{4,}})"
)
_NOT_A_PATH = re.compile(r"[/\\]$")
_IPV4 = re.compile(
    r"(?<![A-Za-z0-9_])(?<![0-9]\.)((?:[0-9]{1,3}\.){3}[0-9]{1,3})(?!\.?[0-9]|[A-Za-z])([:：][0-9]{1,5})?"
)
_IPV6 = re.compile(
    r"(?<![A-Za-z0-9:])\[?([0-9A-Fa-f]{4}(?::[0-9A-Fa-f]{0,4}){2,7})(?![A-Za-z0-9:])(?:\](:[0-9]{1,5})?)?"
)
_A_VERSION = re.compile(
    r"(?:版本号?|version|ver\.?|build|更新到|升级到|固件|驱动|chrome|edge)"
    r" ?(?:是|为|is|[:：])? ?$",
    re.I,
)
_NAMED_PORT = re.compile(
    rf"((?:端口号?|(?<![A-Za-z?&])ports?) ?(?:{_IS}|用|开在)? ?{_OPEN}|ssh -p ?)"
    r"[0-9]{2,5}(?![0-9]|\.[0-9]| ?个)"
    r"|(?<![0-9.])[0-9]{2,5}(?= ?号?端口(?!的?交换机))",
    re.I,
)
# Links and mention tokens are matched only to be stepped over.
_NUMBER = re.compile(
    r"https?://[!-~]+|\[AT:\w+\]|(?<![0-9])(?<![0-9]\.)([1-9][0-9]{4,11})(?![0-9]|\.[0-9])"
)
_INTRODUCED = re.compile(
    r"(?:qq|扣扣|企鹅号?|q号|加我|加他|加她|加一?下|加好友|群号|账号|帐号)"
    rf"(?:号码?|群|好友| number| id)?就?[ ：:是为=（(]{{0,3}}(?:is )?{_OPEN}$",
    re.I,
)
_NAMED_AFTER = re.compile(r" ?就?是.{0,4}(?:qq|扣扣|企鹅号|群号)", re.I)
_A_SUM_BEFORE = re.compile(r"(?:[¥￥$€£第]|[0-9] ?[-+*/×÷=] ?)$")
_A_SUM_AFTER = re.compile(
    r" ?(?:元|块|万|亿|美元|日元|个|人|次|米|公里|字|分(?![享给])|秒|年|%|[-+*/×÷=] ?[0-9])"
)
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200c\u200d\u2060\ufeff\n\r"))


def redact(text: str, switches: RedactSettings, known_numbers: Container[str]) -> str:
    if switches.api_keys:
        text = _NAMED_KEY.sub(rf"\1{MASK}", _KEY_SHAPES.sub(MASK, text))
    if switches.passwords:
        text = _PASSWORD.sub(_password, _PASSWORD_IN_LINK.sub(rf"\1{MASK}", text))
    if switches.root_logins:
        text = _ROOT_LOGIN.sub(lambda m: m[0] if _NOT_A_PATH.search(_before(m)) else MASK, text)
    for pattern in (_IPV4, _IPV6):
        text = pattern.sub(lambda found: _address(found, switches), text)
    if switches.ports:
        text = _NAMED_PORT.sub(lambda found: (found[1] or "") + MASK, text)
    if switches.qq_numbers:
        text = _NUMBER.sub(lambda found: _qq_number(found, known_numbers), text)
    return text


def has_blocked_word(text: str, words: Iterable[str]) -> bool:
    folded = unicodedata.normalize("NFKC", text).translate(_INVISIBLE).casefold()
    return any(word in folded for word in words)


def _before(found: re.Match[str]) -> str:
    return found.string[max(found.start() - 16, 0) : found.start()]


def _password(found: re.Match[str]) -> str:
    lead, link, value = found.groups()
    # "the password is wrong" and "password manager" are talk; a value has more than letters.
    only_a_word = value.rstrip(".!?").isalpha() and (link or "is").lower() == "is"
    only_a_word = only_a_word and (bool(link) or lead.isascii())
    return found[0] if only_a_word or not value.strip("*.!?~-") else lead + MASK


def _address(found: re.Match[str], switches: RedactSettings) -> str:
    try:
        address = ipaddress.ip_address(found[1])
    except ValueError:
        return found[0]
    a_version = _A_VERSION.search(_before(found)) or found.string.startswith("版", found.end())
    if address.is_loopback or address.is_unspecified or a_version:
        return found[0]
    text, port = found[0], found[2]
    if port and switches.ports:
        text = text.removesuffix(port) + port[0] + MASK
    return text.replace(found[1], MASK) if switches.ip_addresses else text


def _qq_number(found: re.Match[str], known: Container[str]) -> str:
    if not found[1]:
        return found[0]
    before = _before(found)
    introduced = _INTRODUCED.search(before) or _NAMED_AFTER.match(found.string, found.end())
    if introduced and not _A_SUM_AFTER.match(found.string, found.end()):
        return MASK
    a_sum = _A_SUM_BEFORE.search(before) or _A_SUM_AFTER.match(found.string, found.end())
    return MASK if found[1] in known and not a_sum else found[0]
