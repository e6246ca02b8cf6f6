"""Chat completions as OpenAI-compatible providers read and write them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from qunyou.llm.failures import failure
from qunyou.llm.ledger import Usage
from qunyou.llm.targets import Target
from qunyou.prompts import estimate_tokens

Json = dict[str, Any]
IMAGE_TOKENS = 1000
MOST_TOOL_CALLS = 8
# Repair is far slower than parsing, and no honest answer that needs it is this long.
LONGEST_REPAIRED = 20_000


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Completion:
    text: str
    tool_calls: list[ToolCall]
    # The assistant's message, whole: providers want their own fields back in a tool loop.
    message: Json
    cut_off: bool
    target: Target


def estimate_prompt(messages: Sequence[Json], tools: Sequence[Json] = ()) -> int:
    total = estimate_tokens(json.dumps(tools, ensure_ascii=False)) if tools else 0
    for message in messages:
        content = message.get("content")
        total += 4 + estimate_tokens(_text_of(content))
        if isinstance(content, list):
            total += IMAGE_TOKENS * sum("text" not in part for part in content)
    return total


def read_usage(body: Any, estimate: Usage) -> Usage:
    usage = body.get("usage") if isinstance(body, dict) else None
    if not isinstance(usage, dict):
        return estimate
    details = usage.get("prompt_tokens_details")
    cached = details.get("cached_tokens") if isinstance(details, dict) else None
    cached = cached or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens")
    tokens_in = _count(usage.get("prompt_tokens") or usage.get("input_tokens"))
    tokens_out = _count(usage.get("completion_tokens") or usage.get("output_tokens"))
    # Some providers count thinking in the total alone.
    total = _count(usage.get("total_tokens"))
    if not (tokens_in or total):
        tokens_out = tokens_out or estimate.tokens_out
        return Usage(estimate.tokens_in, 0, tokens_out, estimate.images, estimated=True)
    tokens_in = tokens_in or max(total - tokens_out, 0)
    tokens_out = max(tokens_out, total - tokens_in)
    if not total and usage.keys().isdisjoint(("completion_tokens", "output_tokens")):
        tokens_out = estimate.tokens_out
    return Usage(tokens_in, min(_count(cached), tokens_in), tokens_out, estimate.images)


def read_completion(target: Target, body: Any) -> Completion:
    choices = body.get("choices") if isinstance(body, dict) else None
    choice = choices[0] if isinstance(choices, list) and choices else None
    if isinstance(choice, dict) and choice.get("finish_reason") in ("content_filter", "sensitive"):
        raise failure("moderation", target, "the answer was filtered", billed=True)
    if not isinstance(choice, dict) or not isinstance(message := choice.get("message"), dict):
        raise failure("passing", target, "its answer is not a chat completion")
    listed = message.get("tool_calls")
    wanted = [
        call | {"id": str(call.get("id") or f"call_{number}")}
        for number, call in enumerate(listed if isinstance(listed, list) else [])
        if isinstance(call, dict) and isinstance(call.get("function"), dict)
    ][:MOST_TOOL_CALLS]
    whole = message | {"role": "assistant", "tool_calls": wanted}
    cut_off = choice.get("finish_reason") == "length"
    if cut_off and not (wanted or _text_of(message.get("content")).strip()):
        raise failure("bad request", target, "it spent all its tokens thinking", billed=True)
    return Completion(
        _text_of(message.get("content")), list(map(_call, wanted)), whole, cut_off, target
    )


def loose_json(text: str, *, repair: bool = True) -> Any:
    """The JSON in a model's answer, fenced or among words; None if there is none.

    Repair completes what was cut off, so turn it off where a part must not pass for the whole.
    """
    text = re.split(r"</think(?:ing)?>", text)[-1]
    start = re.search(r"[{\[]", text)
    if not start:
        return None
    try:
        return json.JSONDecoder().raw_decode(text, start.start())[0]
    except RecursionError:
        return None
    except ValueError:
        if not repair or len(text) > LONGEST_REPAIRED:
            return None
    import json_repair

    try:
        return json_repair.loads(text[start.start() :]) or None
    except (ValueError, RecursionError):
        return None


def _call(call: Json) -> ToolCall:
    arguments = call["function"].get("arguments") or ""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    return ToolCall(call["id"], str(call["function"].get("name")), arguments)


def _text_of(content: object) -> str:
    if isinstance(content, list):
        content = "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    # A lone surrogate, which JSON can spell, could be neither stored nor sent.
    return content.encode(errors="ignore").decode() if isinstance(content, str) else ""


def _count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < 1e9 else 0
