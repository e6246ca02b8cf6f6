"""Removing from a model's text all that was never meant for the chat."""

import re
from collections.abc import Iterable

LONGEST_ANSWER = 30_000

_THINKING = r"think|thinking|thought|reasoning|seed:think"
_TOOL_TAGS = r"(?:\w+:)?(?:tool_use|tool_calls?|tool_code|tool_response|function_calls?|invoke)"
_REASONING_BLOCK = re.compile(rf"<({_THINKING})>.*?(?:</(?:{_THINKING})>|\Z)", re.I | re.S)
_REASONING_END = re.compile(rf"</(?:{_THINKING})>", re.I)
_TOOL_BLOCK = re.compile(
    rf"<({_TOOL_TAGS}|function(?==))(?:[\s=][^<>]{{0,200}})?>.*?(?:</\1>|\Z)|</{_TOOL_TAGS}>",
    re.I | re.S,
)
# From any of these on, the rest is markup, closed or not.
_MARKUP_START = re.compile(r"</?[｜|]+\s*(?:DSML|tool[_▁]call)|\[TOOL_CALLS\]")
_SPECIAL_TOKEN = re.compile(r"<[｜|][\w▁ ]{1,40}[｜|]>")
_SILENCE_WORDS = (
    r"不回复|不说话|不发言|沉默|保持沉默|silent|silence|no[_ ]?reply|no_response|skip|pass"
)
_SILENCE = re.compile(
    rf"^[ \t]*(?:[\[【<(（](?:{_SILENCE_WORDS})\s?/?[\]】>)）]|NO_REPLY)[ \t。.]*$"
    r"|\[(?:沉默|SILENT|NO_REPLY)\]",
    re.I | re.M,
)
_STAMP = r"(?:(?:\d{4}-)?\d\d?-\d\d? )?(?:周. )?\d\d?:\d\d(?::\d\d)?"
_LEADING_STAMP = re.compile(rf"^(?:[\[【]{_STAMP}[\]】] ?)+", re.M)
_HISTORY_LINE = re.compile(
    r"^[^\n()「」]{0,24}\((?:\d{5,20}|[a-z]{3,20})\)(?:↩[^\n「」]{0,30})?「(.*)」$", re.M
)
_NUMBERED_LABEL = re.compile(r"\A[^\n()「」]{1,24}\(\d{5,20}\)[:：] ?(?=[^\n]*\Z)")
_WHOLLY_QUOTED = re.compile(r"「([^「」]*)」")
_ANALYSIS_CHANNEL = re.compile(
    r"<\|channel\|>analysis.*?(?:<\|end\|>|\Z)|<\|start\|>assistant|<\|channel\|>final", re.S
)
# A tag that is talked about, in backticks, is no markup. It is disguised while the rest is removed.
_QUOTED_TAG = re.compile(r"(?<=`)<(?=/?[\w|:]{1,30}>`)")
_DISGUISE = "\ufdd0"


def strip_reasoning(text: str) -> str:
    """What precedes a lone end tag, or follows a lone start tag, is reasoning too."""
    return _REASONING_END.split(_REASONING_BLOCK.sub("", text))[-1]


def clean(text: str, own_names: Iterable[str] = ()) -> str:
    """What is left to say; often nothing."""
    text = _QUOTED_TAG.sub(_DISGUISE, text.replace(_DISGUISE, ""))
    text = strip_reasoning(_ANALYSIS_CHANNEL.sub("", text))[:LONGEST_ANSWER]
    text = _MARKUP_START.split(text, maxsplit=1)[0]
    text = _SPECIAL_TOKEN.sub("", _TOOL_BLOCK.sub("", text)).replace("\r\n", "\n")
    text = _SILENCE.sub("", text).replace(_DISGUISE, "<").strip()
    # Code is left alone: a log in it has timestamps of its own.
    prose, fence, rest = text.partition("```")
    prose = _LEADING_STAMP.sub("", prose)
    prose = _NUMBERED_LABEL.sub("", _HISTORY_LINE.sub(_words_of, prose))
    if names := "|".join(re.escape(name) for name in own_names if name):
        label = rf"[\[【](?:{names})[\]】][:：]?|\*{{0,2}}(?:{names})\*{{0,2}}(?:\(\w+\))? ?[:：]"
        prose = re.sub(rf"^(?:{_STAMP} )?(?:{label}) ?", "", prose, flags=re.M)
        prose = re.sub(rf"^(?:你|{names})「([^「」\n]*)」$", _words_of, prose, flags=re.M)
    text = (prose + fence + rest).strip()
    return quoted[1].strip() if (quoted := _WHOLLY_QUOTED.fullmatch(text)) else text


def _words_of(line: re.Match[str]) -> str:
    return line[1].replace("⏎", "\n")
