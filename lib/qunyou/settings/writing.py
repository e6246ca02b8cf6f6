"""Changing `config.yaml` from a program: checked first, comments kept, with a backup."""

import io
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from qunyou.home import Home
from qunyou.settings.catalog import Catalog, KeyPath
from qunyou.settings.fields import plain
from qunyou.settings.files import parse_yaml, read_text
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
    return output.getvalue()


def _apply(table: dict[Any, Any], path: KeyPath, value: object) -> None:
    key = next((key for key in table if plain(key).lower() == path[0].lower()), path[0])
    if len(path) == 1 and value is None:
        table.pop(key, None)
    elif len(path) == 1:
        table[key] = value
    else:
        inner = table.get(key)
        if key == "chats" and isinstance(inner, str | list):
            names = plain(inner).replace(",", " ").split() if isinstance(inner, str) else inner
            table[key] = {name: {} for name in names}
        elif not isinstance(inner, dict):
            if value is None:
                return
            table[key] = {}
        _apply(table[key], path[1:], value)
