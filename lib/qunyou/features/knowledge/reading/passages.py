"""Prose, cut into passages that each keep the headings above them."""

import re
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser
from typing import NamedTuple

from qunyou.features.knowledge.entries import HEADING_MARK
from qunyou.features.knowledge.reading.drafts import Draft

PASSAGE_CHARACTERS = 500

_HEADING = re.compile(r" {0,3}(#{1,6})(?:[ \t\u3000]+|(?<=##)(?=[\u4e00-\u9fff]))(.*)")
_TIGHT_HEADING = re.compile(r" {0,3}(#{1,6})(?:[ \t\u3000]+|(?=[\u4e00-\u9fff]))(.*)")
_UNDERLINE = re.compile(r" {0,3}(=+|-{2,})\s*")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_FRONT_MATTER = re.compile(r"---\n\w+:.{0,5000}?\n---\n", re.S)
_NOT_PROSE = re.compile(r"!\[[^\]\n]{0,200}\]\([^)\n]{0,2000}\)|<!--[^>]{0,2000}-->")
_UNREAD = {"script", "style", "template", "noscript", "nav", "footer", "svg", "title", "select"}
_BLOCKS = {"p", "div", "li", "tr", "br", "pre", "dt", "dd", "section", "article", "blockquote"}


class Block(NamedTuple):
    line: int
    text: str
    # Of a heading, from 1; a paragraph has none.
    level: int = 0


def as_passages(blocks: Iterable[Block]) -> Iterator[Draft]:
    headings: list[Block] = []
    passage: Draft | None = None
    for block in blocks:
        if not (text := block.text.strip()):
            continue
        if passage and not block.level and len(passage.text) + len(text) < PASSAGE_CHARACTERS:
            passage = passage._replace(text=f"{passage.text}\n{text}")
            continue
        if passage:
            yield passage
        if block.level:
            if not passage and headings and headings[-1].level >= block.level:
                yield _bare(headings)
            headings = [*(each for each in headings if each.level < block.level), block]
            passage = None
        else:
            title = HEADING_MARK.join(each.text.strip() for each in headings)
            passage = Draft(block.line, title, text, "passage")
    if passage:
        yield passage
    elif len(headings) > 1:
        yield _bare(headings)


def _bare(headings: list[Block]) -> Draft:
    """A heading with nothing under it is itself what there is to know."""
    *above, last = headings
    title = HEADING_MARK.join(each.text.strip() for each in above)
    return Draft(last.line, title, last.text.strip(), "passage")


def read_markdown(text: str) -> Iterator[Draft]:
    return as_passages(_markdown_blocks(_FRONT_MATTER.sub(_blank_if_first, text, count=1)))


def _blank_if_first(found: re.Match[str]) -> str:
    return found[0] if found.start() else "\n" * found[0].count("\n")


def _markdown_blocks(text: str) -> Iterator[Block]:
    held: list[str] = []
    fence, number = "", 0
    # Some leave out the space after every #. Where others have it, #提醒 is a command or a tag.
    headings = _HEADING if re.search(r"^#{1,6} ", text, re.M) else _TIGHT_HEADING

    def release(level: int = 0) -> Block:
        joined = "\n".join(held)
        block = Block(
            number - len(held), joined if "```" in joined else _NOT_PROSE.sub("", joined), level
        )
        held.clear()
        return block

    for number, line in enumerate([*text.split("\n"), ""], 1):
        if fence:
            fence = "" if line.strip().startswith(fence) else fence
            held.append(line)
        elif heading := headings.fullmatch(line):
            yield release()
            yield Block(number, heading[2].strip(" #*`"), len(heading[1]))
        elif _UNDERLINE.fullmatch(line):
            yield release((1 if "=" in line else 2) if len(held) == 1 else 0)
        elif line.strip():
            opened = _FENCE.match(line)
            fence = opened[1] if opened and opened[1] not in line[opened.end() :] else ""
            held.append(line)
        else:
            yield release()
    yield release()


def read_html(text: str) -> Iterator[Draft]:
    page = _Page()
    page.feed(text.replace("<![", "<!-"))  # The parser fails on marked sections that Word writes.
    page.close()
    page.end_block()
    return as_passages(page.blocks)


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[Block] = []
        self._pieces: list[str] = []
        self._line = self._level = self._unread = 0
        self._verbatim = False

    def end_block(self) -> None:
        text = "".join(self._pieces)
        text = text if self._verbatim else " ".join(text.split()).strip("|¶ ")
        self.blocks += [Block(self._line, text, self._level)] if text else []
        self._pieces.clear()

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._unread += tag in _UNREAD
        if tag in ("td", "th"):
            self._pieces.append(" | ")
        elif re.fullmatch("h[1-6]", tag):
            self.end_block()
            self._level = int(tag[1])
        elif tag in _BLOCKS and not self._level:
            self.end_block()
            self._verbatim |= tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        self._unread -= tag in _UNREAD and self._unread > 0
        if re.fullmatch("h[1-6]", tag) or (tag in _BLOCKS and not self._level):
            self.end_block()
            self._level = 0
            self._verbatim &= tag != "pre"

    def handle_data(self, data: str) -> None:
        if not self._unread:
            self._line = self._line if self._pieces else self.getpos()[0]
            self._pieces.append(data)
