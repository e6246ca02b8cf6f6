"""What a replay's model calls would cost, by the sizes of the real prompts."""

from collections.abc import Sequence
from datetime import UTC, datetime

from qunyou.features.attention import gate
from qunyou.features.attention.events import AskGate
from qunyou.features.attention.state import Rules
from qunyou.llm.wire import estimate_prompt
from qunyou.messages import Message
from qunyou.prompts import estimate_tokens
from qunyou.turn.history import LONGEST_LINE, TOKENS_PER_LABEL

GATE_ANSWER_TOKENS = 25
# A line's time, number and quotation marks.
GATE_LINE_TOKENS = 9
TOOLS_AND_NOTES_TOKENS = 1000
REPLY_TOKENS = 40
# History is cut by half when it is full, so on average it is three quarters full.
HISTORY_FILL = 0.75


class Costs:
    """Of a call that was made when the talk had reached `end` lines."""

    def __init__(self, rules: Rules, system_message: str) -> None:
        self._gate_lines, self._history = rules.trigger.gate_lines, rules.settings.reply
        ask = AskGate(0, (), follow_up=rules.trigger.mode == "strict")
        empty = gate.prompt(ask, (), rules.name, rules.trigger, datetime.now(UTC))
        self._gate_base = estimate_prompt(empty) + GATE_ANSWER_TOKENS
        self._turn_base = estimate_tokens(system_message) + TOOLS_AND_NOTES_TOKENS + REPLY_TOKENS

    def of_gate(self, ask: AskGate, talk: Sequence[Message], end: int) -> int:
        lines = [*talk[max(end - self._gate_lines, 0) : end], *ask.about]
        text = "".join([each.name + each.text[: gate.LONGEST_LINE] for each in lines])
        return self._gate_base + estimate_tokens(text) + GATE_LINE_TOKENS * len(lines)

    def of_turn(self, talk: Sequence[Message], end: int) -> int:
        lines = talk[max(end - round(self._history.history_messages * HISTORY_FILL), 0) : end]
        text = "".join([each.text[:LONGEST_LINE] for each in lines])
        history = estimate_tokens(text) + TOKENS_PER_LABEL * len(lines)
        return self._turn_base + min(history, self._history.history_tokens)
