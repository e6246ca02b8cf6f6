"""Changing `config.yaml` from a program: checked first, comments kept, with a backup."""

import contextlib
import io
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from difflib import SequenceMatcher
from typing import Any

from qunyou.errors import SettingsError
from qunyou.home import Home
from qunyou.settings.catalog import Catalog, KeyPath
from qunyou.settings.fields import plain
from qunyou.settings.files import parse_value, parse_yaml, read_text
from qunyou.settings.loading import Config, load_config
from qunyou.store import Store, write_atomic

BACKUPS = "settings-backups"

# A value of None removes the key, so that its default applies.
Changes = Mapping[KeyPath, object]


def write_settings(
    home: Home, catalog: Catalog, changes: Changes | Callable[[Config], Changes]
) -> None:
    """Apply all of the changes, or raise SettingsError and none.

    A function makes the changes from the settings as they stand under the lock.
    """
    store = Store(home.state)
    with store.lock("settings").held():
        if callable(changes):
            changes = changes(load_config(home, catalog))
        before = read_text(home.config)
        parse_yaml(before, str(home.config))
        after = edited(before, changes)
        load_config(home, catalog, parse_yaml(after, str(home.config)))
        if after == before:
            return
        if before:
            name = f"config-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.yaml"
            write_atomic(store.root / BACKUPS / name, before.encode())
        write_atomic(home.config.resolve(), after.encode())


def edited(text: str, changes: Changes) -> str:
    from ruamel.yaml import YAML

    editor = YAML()
    editor.preserve_quotes = True
    editor.width = 4096
    editor.indent(mapping=2, sequence=4, offset=2)
    contents, output = editor.load(text), io.StringIO()
    if contents is None:  # Nothing but comments, which the editor would drop.
        contents = {}
        output.write(text + "\n" if text.strip() else "")
    for path, value in changes.items():
        _apply(contents, path, value)
    if contents:
        editor.dump(contents, output)
    return _with_comments_of(text, output.getvalue())


def _with_comments_of(before: str, after: str) -> str:
    """The editor ties a comment line to the key above it, and drops it when that key goes."""
    old, new, lines = before.splitlines(), after.splitlines(), list[str]()
    lost = Counter(map(str.strip, old)) - Counter(map(str.strip, new))
    for _, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        lines += new[new_start:new_end]
        for line in old[start:end] if old[start:end] != new[new_start:new_end] else ():
            if line.lstrip().startswith("#") and lost[line.strip()] > 0:
                lost[line.strip()] -= 1
                lines.append(line)
    restored = "".join(f"{line}\n" for line in lines)
    # A line of a multi-line text may look like a comment.
    with contextlib.suppress(SettingsError):
        return restored if parse_value(restored, "") == parse_value(after, "") else after
    return after


def _apply(table: Any, path: KeyPath, value: object) -> None:
    """In a list, a key is an index; one past the end appends."""
    key: Any
    if isinstance(table, list):
        if (key := min(int(path[0]), len(table))) == len(table):
            table.append(None)
    else:
        key = next((key for key in table if plain(key).lower() == path[0].lower()), path[0])
        if key not in table and value is None:
            return
    if len(path) == 1 and value is None:
        del table[key]
    elif len(path) == 1:
        table[key] = value
    else:
        inner = table[key] if isinstance(table, list) else table.get(key)
        if key == "chats" and isinstance(inner, str | list):
            names = plain(inner).replace(",", " ").split() if isinstance(inner, str) else inner
            table[key] = {name: {} for name in names}
        elif not (isinstance(inner, dict) or (isinstance(inner, list) and path[1].isdecimal())):
            if value is None:
                return
            table[key] = {}
        _apply(table[key], path[1:], value)
