"""Where entries come from: files, folders, standard input, addresses and the CHIME set."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

from qunyou import web
from qunyou.errors import QunyouError
from qunyou.features.knowledge.reading import FORMATS, format_of

MOST_BYTES = 200 * web.MEGABYTE
DOWNLOAD_SECONDS = 300
CHIME_SECONDS = 60
CHIME = "chime"
CHIME_CREDIT = (
    "CHIME is by Yubo Xie, Chenkai Wang, Zongyang Ma and Fahui Miao (EMNLP 2025; "
    "github.com/yuboxie/chime; MIT licence, intended for research), with material from 梗百科. "
    "Some entries are profane or offensive."
)
_MEDIA_TYPES = {
    "text/plain": "txt",
    "text/markdown": "md",
    "text/html": "html",
    "text/csv": "csv",
    "application/json": "json",
    "application/pdf": "pdf",
}


@dataclass(frozen=True)
class Source:
    # What its entries are filed under, so that a later version replaces them.
    name: str
    data: bytes
    format: str = ""


def is_address(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def is_old_office(name: str) -> bool:
    return name.lower().endswith((".xls", ".doc", ".wps", ".et"))


def files_in(folder: Path, fits: Callable[[str], object] = format_of) -> Iterator[Path]:
    """Those whose name fits, less hidden ones and Office's lock files."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        wanted = (name for name in names if fits(name) and not name.startswith((".", "~$")))
        yield from (Path(parent, name) for name in sorted(wanted))


def from_bytes(name: str, data: bytes, kind: str = "") -> Source:
    _check_size(name, len(data))
    return Source(name, data, kind or _known_format(name))


def from_file(path: Path, kind: str = "") -> Source:
    name = str(path.resolve())
    try:
        _check_size(name, path.stat().st_size)
        kind = kind or _known_format(str(path))
        with path.open("rb") as file:
            return from_stream(name, file, kind)
    except OSError as error:
        raise QunyouError(f"{path}: {error.strerror}. Check the path.") from None


def from_stream(name: str, stream: BinaryIO, kind: str = "") -> Source:
    data = bytearray()
    while chunk := stream.read(web.MEGABYTE):
        data += chunk
        _check_size(name, len(data))
    return Source(name, bytes(data), kind)


def from_address(url: str, kind: str = "", seconds: float = DOWNLOAD_SECONDS) -> Source:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise QunyouError(f"{url}: it is not a valid address. Check it.") from None
    name = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
    try:
        # Only the operator imports, and may well have a wiki on their own network.
        response = web.request("GET", url, seconds=seconds, trusted=True, most_bytes=MOST_BYTES)
    except web.WebError as error:
        raise QunyouError(f"{name}: {error}. Check the address, or import a saved copy.") from None
    if not response.ok:
        raise QunyouError(f"{name}: HTTP {response.status}. Check the address.")
    served = _MEDIA_TYPES.get(response.headers.get("content-type", "").split(";")[0].lower(), "")
    # A page that shows a file, as on a code host, has that file's suffix and is HTML all the same.
    kind = kind or (served if served == "html" else format_of(parts.path) or served)
    return Source(name, response.body, kind or _known_format(name))


def chime(urls: Sequence[str]) -> Source:
    causes = []
    for url in urls:
        try:
            data = from_address(url, "json", CHIME_SECONDS).data
        except QunyouError as error:
            causes.append(str(error).partition(". ")[0])
            continue
        if b'"meme"' in data[:1000] and data.rstrip().endswith(b"]"):
            return Source(CHIME, data, "json")
        causes.append(f"{url}: what it sent is not the set")
    raise QunyouError(
        f"chime: can't download it ({'; '.join(causes) or 'no address'}). Put a mirror in "
        "knowledge.chime_urls, or import a saved copy of data/chime_full.json from "
        "github.com/yuboxie/chime."
    )


def _known_format(name: str) -> str:
    if kind := format_of(name):
        return kind
    raise QunyouError(
        f"{name}: its kind is unknown. Save it as one of {', '.join(FORMATS)}, or give --format."
    )


def _check_size(name: str, size: int) -> None:
    if size > MOST_BYTES:
        raise QunyouError(f"{name}: it is over 200 MB. Split it.")
