"""Moving in from bl-chat-plugin and dsh-onebot-qq."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from qunyou.cli.verbs import core
from qunyou.masking import mask_secrets
from qunyou.plugin.verbs import DRY_RUN, JSON, YES, Argument, Invocation

if TYPE_CHECKING:
    from qunyou.ops.moving.move import Move


@core.verb(
    "migrate bl-chat-plugin",
    Argument("folder", type=Path, metavar="DIR", help="the plugin's folder, or Yunzai's"),
    Argument("--memories", type=Path, metavar="FILE", help="its memories, exported from Redis"),
    DRY_RUN,
    YES,
    JSON,
)
def from_bl(run: Invocation) -> None:
    """Take over its settings, persona, MCP servers, knowledge, stickers and memories."""
    from qunyou.ops.moving import bl

    _migrate(run, bl.plan(run.bot, run.args.folder, run.args.memories))


@core.verb(
    "migrate dsh-onebot-qq",
    Argument("folder", type=Path, metavar="DIR", help="its data folder, or qq-memory/ in there"),
    DRY_RUN,
    YES,
    JSON,
)
def from_dsh(run: Invocation) -> None:
    """Take over its memory documents."""
    from qunyou.ops.moving import dsh

    _migrate(run, dsh.plan(run.bot, run.args.folder))


def _migrate(run: Invocation, move: Move) -> None:
    from qunyou.ops.moving.move import carry_out, describe

    def show(lines: list[str], left: list[str]) -> None:
        for line in (*lines, *(f"Not carried over: {each}" for each in left)):
            print(mask_secrets(line), file=sys.stderr if run.args.json else sys.stdout, flush=True)

    steps, late = list(describe(run.bot, move)), []
    show(steps, move.left)
    if moved := bool(steps) and not run.args.dry_run and run.confirm("Go ahead?"):
        with run.progress("moving in", len(move.stickers) or None) as advance:
            late = carry_out(run.bot, move, advance)
        show([], late)
    text = "Moved. Check it with `qunyou doctor`." if moved else "Nothing was changed."
    run.report(text, {"moved": moved, "steps": steps, "left": [*move.left, *late]})
