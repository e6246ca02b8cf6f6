"""Plain lines, JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from qunyou.features.knowledge.entries import KINDS
from qunyou.features.knowledge.reading.drafts import Draft, Skipped, Unreadable
from qunyou.features.knowledge.reading.fields import EXPECTED, draft_of, roles_of
from qunyou.messages import ChatId

# A colon in a time or a link, or one that comes after a whole sentence, marks no headword.
_HEADWORD = re.compile(r"([^：:。\t\n]{1,40})(?:\t|[：:](?!//)(?!(?<=\d.)\d\d(?!\d)))(.*)", re.S)
_BULLET = re.compile(r"^(?:[-*•·] +|\d{1,4}(?:[.)] +|、))")
_ANSWER = re.compile(r"\s(?:答|A)\d{0,4}[：:]")
_ASKS = re.compile(r"(?:问题?|q) ?\d{0,4}", re.I)
_ANSWERS = re.compile(r"(?:答案?|回答|a) ?\d{0,4}", re.I)
_GAP = re.compile(r"\s*")
_COMMA = re.compile(r"\s*(,?)\s*")
MOST_FIELDS = 20
_decoder = json.JSONDecoder(strict=False, parse_int=str, parse_float=str)


def draft_of_line(number: int, line: str) -> Draft:
    line = _BULLET.sub("", line.strip())
    if not ((found := _HEADWORD.fullmatch(line)) and found[1].strip()):
        return Draft(number, "", line)
    title, text = found[1].strip(), found[2]
    if _ASKS.fullmatch(title) and len(pair := _ANSWER.split(text, maxsplit=1)) == 2:
        return Draft(number, pair[0], pair[1], "question")
    return Draft(number, title, text, "question" if title[-1] in "?？" else "term")


def read_lines(text: str) -> Iterator[Draft | Skipped]:
    """A line is an entry; but `问：…`, `答：…` and the plain lines right below are one."""
    asked: Draft | None = None
    answer: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not (line.strip() or answer):
            continue
        draft = draft_of_line(number, line)
        if asked and not answer and _ANSWERS.fullmatch(draft.title):
            answer.append(draft.text)
        elif answer and line.strip() and not draft.title:
            answer.append(line.strip())
        else:
            if asked:
                yield Draft(asked.line, asked.text, "\n".join(answer), "question")
            asked, answer = draft if _ASKS.fullmatch(draft.title) else None, []
            if line.strip() and not asked:
                yield draft
    if asked:
        yield Draft(asked.line, asked.text, "\n".join(answer), "question")


def read_json_lines(text: str) -> Iterator[Draft | Skipped]:
    if re.match(r"\s*\[ *\n", text):  # A whole list, under the other suffix.
        yield from read_json(text)
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                value = _decoder.decode(line.strip().removeprefix("\ufeff"))
            except (ValueError, RecursionError) as error:
                yield Skipped(number, f"it is not JSON ({getattr(error, 'msg', 'too deep')})")
            else:
                yield from _drafts(number, value)


def read_json(text: str) -> Iterator[Draft | Skipped]:
    line, counted, opening = 1, 0, _skip(_GAP, text, 0)
    try:
        for start, value in _values(text):
            line, counted = line + text.count("\n", counted, start), start
            is_alone = start == opening
            if is_alone and _is_glossary(value):
                yield from (Draft(line, term, meaning) for term, meaning in value.items())
            else:
                yield from _drafts(line, value)
    except json.JSONDecodeError as error:
        raise Unreadable(f"it is not JSON ({error.msg}). Mend that line.", error.lineno) from None
    except RecursionError:
        raise Unreadable("it nests too deeply. Give a plain list of entries.", line) from None


def read_piped(text: str) -> Iterator[Draft | Skipped]:
    """With no name to go by, what opens as only JSON does is JSON."""
    if re.match(r'\s*(\[\s*[{"]|\{\s*\n)', text):
        return read_json(text)
    return read_json_lines(text) if re.match(r'\s*\{\s*"', text) else read_lines(text)


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """The items of a list, or else the values that follow each other, each with its offset."""
    at = _skip(_GAP, text, 0)
    if text.startswith("[", at):
        at = _skip(_GAP, text, at + 1)
        while not text.startswith("]", at):
            value, end = _decoder.raw_decode(text, at)
            yield at, value
            at = _skip(_COMMA, text, end)
            if "," not in text[end:at] and not text.startswith("]", at):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, at)
        at = _skip(_GAP, text, at + 1)
    while at < len(text):
        value, end = _decoder.raw_decode(text, at)
        yield at, value
        at = _skip(_GAP, text, end)


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at


def _drafts(line: int, value: Any, *, nested: bool = False) -> Iterator[Draft | Skipped]:
    if isinstance(value, str):
        yield draft_of_line(line, value)
    elif isinstance(value, list) and not nested:
        for each in value:
            yield from _drafts(line, each, nested=True)
    elif not isinstance(value, dict):
        yield Skipped(line, "it is neither a string nor an object")
    elif not nested and len(lists := [each for each in value.values() if _is_entries(each)]) == 1:
        yield from _drafts(line, lists[0])  # As in {"version": 1, "entries": […]}.
    else:
        yield _draft_of_object(line, value)


def _is_glossary(value: Any) -> bool:
    """As in {"yyds": "永远的神", …}, where hardly a key is the name of a field."""
    if not (isinstance(value, dict) and all(isinstance(each, str) for each in value.values())):
        return False
    fields = roles_of(tuple(value))
    return len(value) > MOST_FIELDS or not (fields or value.keys() & {"id", "kind"})


def _is_entries(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(each, dict) and {"text"} < roles_of(tuple(each)).keys() for each in value[:5]
    )


def _draft_of_object(line: int, record: dict[str, Any]) -> Draft | Skipped:
    roles, values = roles_of(tuple(record)), list(record.values())
    if "text" not in roles:
        return Skipped(line, f"it has no text, nor {EXPECTED}")
    given = {role: _text_of(values[index]) for role, index in roles.items()}
    if not (given["text"].strip() or given.get("term") or given.get("question")):
        return Skipped(line, "its text is empty, or is not a string")
    draft = draft_of(line, given)
    if "kind" not in record and not draft.title:
        draft = draft_of_line(line, draft.text)
    elif record.get("kind") in KINDS:
        draft = draft._replace(kind=record["kind"])
    try:
        chat = record.get("chat")
        return draft._replace(chat=str(ChatId.parse(str(chat)))) if chat else draft
    except ValueError as error:
        return Skipped(line, str(error))


def _text_of(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(each for each in value if isinstance(each, str))
    return value if isinstance(value, str) else ""
