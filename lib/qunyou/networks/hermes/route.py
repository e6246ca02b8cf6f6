"""Sending with `hermes send`. Any process may, since there is no connection to own."""

import contextlib
import json
import re
import subprocess
from typing import Any

from qunyou.messages import ChatId
from qunyou.networks.base import Bubble, Network, OutcomeUnknown, Refused
from qunyou.networks.hermes.program import PATIENCE_SECONDS, HermesProgram, last_line
from qunyou.settings import LiveConfig

_DIRECTIVE = re.compile(r"\[\[(?=as_document|audio_as_voice)", re.I)
_ATTACHMENT = re.compile(r"(media):", re.I)
_TIMED_OUT = re.compile(r"timed? ?out", re.I)
WRONG_USAGE = 2


def defuse(text: str) -> str:
    """Hermes attaches any local file that a text names after `MEDIA:`."""
    return _ATTACHMENT.sub(r"\1：", _DIRECTIVE.sub("[ [", text))


class Hermes(Network):
    exclusive = False

    def __init__(self, config: LiveConfig) -> None:
        self._program = HermesProgram(config)

    def send(self, chat: ChatId, bubble: Bubble) -> str:
        if any(segment["type"] not in ("text", "at") for segment in bubble.segments):
            raise Refused("only text can be sent through Hermes.")
        # Joined with `=`, a target can't pass for a flag.
        target = ("--to", chat.target) if chat.target[0] != "-" else (f"--to={chat.target}",)
        try:
            done = self._program.run(
                "send", *target, "--json", "--file", "-", text=defuse(bubble.text)
            )
        except subprocess.TimeoutExpired:
            raise OutcomeUnknown(f"hermes did not finish in {PATIENCE_SECONDS} s") from None
        return _message_id(done)


def _message_id(done: subprocess.CompletedProcess[str]) -> str:
    answer = _json_in(done.stdout)
    if done.returncode == 0 and answer.get("skipped"):
        raise Refused(
            "hermes left it out, as the job that runs the tick delivers to this target itself. "
            "Give that job `--deliver local`."
        )
    if done.returncode == 0 and not answer.get("error"):
        return str(answer.get("message_id") or "")
    said = " ".join(str(answer.get("error", "")).split()).rstrip(".")[:300]
    said = said or last_line(done.stderr) or f"exit code {done.returncode}"
    if done.returncode not in (0, 1, WRONG_USAGE) or _TIMED_OUT.search(said):
        raise OutcomeUnknown(f"hermes: {said}")
    raise Refused(f"hermes: {said}. `hermes send --list` shows the targets that it knows.")


def _json_in(output: str) -> dict[str, Any]:
    """Its plugins may print lines of their own around the answer."""
    if start := re.search(r"^\{", output, re.M):
        with contextlib.suppress(ValueError):
            return dict(json.JSONDecoder().raw_decode(output, start.start())[0])
    return {}
