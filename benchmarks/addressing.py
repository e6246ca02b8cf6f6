"""How well `qunyou replay --as` spots replies to the bot, with no model.

    python benchmarks/addressing.py FOLDER

The folder holds logs as `NAME.jsonl`, each with a `NAME.labels.json`: for each member who plays
the bot, the ids of the replies to them, and `scored_from`, the first id that is labelled.
The signals and their points were chosen on the first, third, fifth… logs by name.
"""

import argparse
import contextlib
import io
import json
import tempfile
from collections import Counter
from pathlib import Path

from qunyou.cli.running import run

Counts = Counter[tuple[bool, bool]]


def replayed(log: Path, member: str, home: str) -> list[dict[str, object]]:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if run(["replay", str(log), f"--as={member}", "--json", "--home", home]):
            raise SystemExit(1)
    return [json.loads(line) for line in printed.getvalue().splitlines()]


def score(log: Path, home: str) -> tuple[Counts, Counts]:
    """Lines by (judged, labelled): for the whole judgement, and for plain mentions alone."""
    labels = json.loads(log.with_suffix(".labels.json").read_bytes())
    first = labels.pop("scored_from")
    judged, mentions = Counts(), Counts()
    for member, replies in labels.items():
        rows = replayed(log, member, home)
        for row in rows[[row["id"] for row in rows].index(first) :]:
            if row["action"] != "own":
                judged[bool(row["addressed"]), row["id"] in replies] += 1
                mentions[row["reasons"] == ["mentioned"], row["id"] in replies] += 1
    return judged, mentions


def show(title: str, each_log: list[Counts]) -> None:
    counts = sum(each_log, Counts())
    right, wrong, missed = counts[True, True], counts[True, False], counts[False, True]
    precision, recall = right / max(right + wrong, 1), right / max(right + missed, 1)
    f1 = 2 * right / max(2 * right + wrong + missed, 1)
    print(f"{title:<22}{counts.total():>7,}{precision:>11.3f}{recall:>8.3f}{f1:>7.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    if not (logs := sorted(parser.parse_args().folder.glob("*.jsonl"))):
        parser.error("there is no .jsonl log in that folder")
    with tempfile.TemporaryDirectory() as home:
        judged, mentions = map(list, zip(*(score(log, home) for log in logs), strict=True))
    print(f"{'':<22}{'lines':>7}{'precision':>11}{'recall':>8}{'F1':>7}")
    show("chosen on", judged[::2])
    show("held out", judged[1::2])
    show("all", judged)
    show("all, mentions alone", mentions)


if __name__ == "__main__":
    main()
