"""How much of each question's evidence `archive search` returns, through the real commands.

python benchmarks/archive_recall.py FOLDER [--embedding URL MODEL]

FOLDER holds NAME.jsonl, in the import format, and NAME.questions.jsonl, whose lines are
{"question": "…", "evidence": ["an id"], "category": 1}.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

HITS = 10


def qunyou(home: str, *arguments: object, stdin: str = "") -> str:
    command = [sys.executable, "-m", "qunyou", "--home", home, *map(str, arguments)]
    done = subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, encoding="utf-8", check=True
    )
    return done.stdout


def recalls(home: str, chat: str, log: Path, questions: Path) -> Iterator[tuple[object, float]]:
    """The category of each question, and the share of its evidence that was found."""
    asked = [json.loads(line) for line in questions.read_text(encoding="utf-8").splitlines()]
    qunyou(home, "archive", "import", log, "--chat", chat)
    queries = "".join(" ".join(each["question"].split()) + "\n" for each in asked)
    search = ("archive", "search", "--chat", chat, "--limit", HITS, "--json", "-")
    answers = qunyou(home, *search, stdin=queries).removesuffix("\n").split("\n")
    for question, answer in zip(asked, answers, strict=True):
        found, evidence = {hit["id"] for hit in json.loads(answer)["hits"]}, question["evidence"]
        yield question.get("category"), len(found & set(evidence)) / len(set(evidence))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--embedding", nargs=2, metavar=("URL", "MODEL"))
    args = parser.parse_args()
    if not (files := sorted(args.folder.glob("*.questions.jsonl"))):
        parser.error(f"{args.folder} has no *.questions.jsonl")
    rows: defaultdict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as home:
        if args.embedding:
            model = dict(zip(("url", "model"), args.embedding, strict=True))
            Path(home, "config.yaml").write_text(json.dumps({"models": {"embedding": model}}))
        for number, questions in enumerate(files, 1):
            name = questions.name.removesuffix(".questions.jsonl")
            log = questions.with_name(f"{name}.jsonl")
            for category, recall in recalls(home, f"group:{number}", log, questions):
                for row in ("all", name, f"category {category}"):
                    rows[row].append(recall)
    for row, values in sorted(rows.items()):
        print(f"{row:12} recall@{HITS} {fmean(values):.3f}  ({len(values)} questions)")


if __name__ == "__main__":
    main()
