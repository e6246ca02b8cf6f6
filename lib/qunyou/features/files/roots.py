"""Which of the operator's files may be sent: those that really lie within `files.roots`."""

import contextlib
import os
from itertools import islice
from pathlib import Path

from qunyou.features.files.settings import FileSettings
from qunyou.masking import mask_secrets
from qunyou.plugin import Chat, Refusal
from qunyou.web import MEGABYTE

# With base64's third on top, this fits NapCat's frames of 50 MB.
MOST_BYTES = 30 * MEGABYTE
MOST_LISTED = 100


def find(chat: Chat, path: str) -> list[Path]:
    """What a path names, in each root where it is allowed. Links are followed before judging."""
    found = []
    for name in chat.config(FileSettings).roots:
        root = Path(os.path.normpath(chat.bot.home.resolve(name)))
        wanted = Path(os.path.normpath(root / path.strip().replace("\\", "/")))
        # Checked by its spelling first: on Windows, merely looking at //host/x contacts the host.
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            if wanted.is_relative_to(root) and _is_allowed(chat, root, wanted):
                found.append(wanted)
    return found


def _is_allowed(chat: Chat, root: Path, path: Path) -> bool:
    home, real = chat.bot.home, path.resolve(strict=True)
    within = real.relative_to(root.resolve())
    own = (home.state, home.env, home.config)
    hidden = any(part.startswith(".") for part in within.parts)
    # Its start alone, since the settings have backups beside them.
    is_own = any(str(real).startswith(str(each.resolve())) for each in own)
    return not (hidden or is_own) and (real.is_file() or real.is_dir())


def listing(chat: Chat, folders: list[Path]) -> list[str]:
    inside = (path for folder in folders for path in sorted(folder.iterdir()))
    allowed = (path for path in inside if find(chat, str(path)))
    return [path.name + "/" * path.is_dir() for path in islice(allowed, MOST_LISTED)]


def read(file: Path) -> bytes:
    with file.open("rb") as opened:
        data = opened.read(MOST_BYTES + 1)
    if not 0 < len(data) <= MOST_BYTES:
        raise Refusal("文件是空的，或者超过了 30 MB。")
    if mask_secrets(text := data.decode("latin-1")) != text:
        raise Refusal("文件里有配置的密钥，不能发。")
    return data
