"""From a submitted form to changes of the file: only what the person changed."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

from qunyou.console.forms import Group, Input
from qunyou.errors import SettingsError
from qunyou.masking import MASK
from qunyou.settings.catalog import KeyPath
from qunyou.settings.fields import plain
from qunyou.settings.files import parse_value
from qunyou.settings.loading import put

STALE = "这一项刚在别处改过。刷新页面再改。"
HIDDEN = "这里有被隐去的密钥。把它重新填上，或者直接改 config.yaml。"


class Edits:
    """Raises SettingsError, whose `key` is the name of the input at fault."""

    def __init__(self, form: Group, sent: Mapping[str, str], shown: Mapping[str, str]) -> None:
        self._sent, self._shown = sent, shown
        self.changes: dict[KeyPath, object] = {}
        # The input's name for each item that is added, by the name that it will have.
        self._new_names: dict[str, str] = {}
        self._read(form)

    def input_for(self, form: Group, key: str) -> str:
        """The name of the input, or else of the group, that a loader's complaint is about."""
        for stored_as, name in self._new_names.items():
            key = (
                name + key.removeprefix(stored_as) if f"{key}.".startswith(f"{stored_as}.") else key
            )
        names = [each.name for each in form.all_inputs()] + [group.name for group in form.walk()]
        return max(
            (name for name in names if f"{key}.".startswith(f"{name}.")), key=len, default=""
        )

    def _read(self, group: Group) -> None:
        if group.kind in ("list", "table"):
            self._read_items(group)
            return
        before = len(self.changes)
        for each in filter(self._is_changed, group.inputs):
            self.changes[each.declared.path] = self._value(each)
        for inner in group.groups:
            self._read(inner)
        left = (
            self.changes.get(each.declared.path, each.is_set or None) for each in group.all_inputs()
        )
        if group.kind == "optional" and len(self.changes) > before and all(v is None for v in left):
            self.changes[group.path] = None  # An empty section would still count as switched on.

    def _read_items(self, group: Group) -> None:
        *items, new = group.groups
        earlier, self.changes = self.changes, {}
        removed = [item for item in items if f"remove:{item.name}" in self._sent]
        for item in items:
            if item not in removed:
                self._read(item)
        for item in reversed(removed):  # Last, and from the end, so that no index shifts.
            if self._sent[f"remove:{item.name}"] != item.digest:
                raise SettingsError("", item.name, STALE)
            self.changes[item.path] = None
        self._read_new(group, new, len(items) - len(removed))
        if self.changes and group.kind == "list" and not isinstance(group.stored, list):
            earlier[group.path] = [item.stored for item in items]
        self.changes = earlier | self.changes

    def _read_new(self, group: Group, new: Group, index: int) -> None:
        contents: dict[str, Any] = {}
        for each in filter(self._is_changed, new.all_inputs()):
            put(contents, each.declared.path[len(new.path) :], self._value(each))
        if not contents:
            return
        key = str(index) if group.kind == "list" else self._sent.get(new.name, "").strip()
        if not key or (group.kind == "table" and key in (group.stored or {})):
            raise SettingsError("", new.name, "给它起一个还没用过的名字。")
        self._new_names[f"{group.name}.{key}"] = new.name
        # One past any index that is being changed or removed, which appends it.
        place = str(len(group.groups)) if group.kind == "list" else key
        self.changes[(*group.path, place)] = contents

    def _typed(self, each: Input) -> str:
        return self._sent.get(each.name, "").replace("\r\n", "\n").strip()

    def _is_changed(self, each: Input) -> bool:
        if each.secret:
            return bool(self._typed(each)) or f"remove:{each.name}" in self._sent
        shown = self._shown.get(each.name, "")
        if each.name not in self._sent or self._typed(each) in (shown, each.text):
            return False
        if shown != each.text:
            raise SettingsError("", each.name, STALE)
        return True

    def _value(self, each: Input) -> object:
        text = self._typed(each)
        if MASK in text:
            raise SettingsError("", each.name, HIDDEN)
        if not text:
            return None
        if each.kind == "lines":
            return [_number(line, whole=True) for line in map(str.strip, text.split("\n")) if line]
        if each.kind == "pairs":
            try:
                return parse_value(text, "")
            except SettingsError as error:
                raise SettingsError("", each.name, str(error)) from None
        if each.choices == ("true", "false"):
            return {"true": True, "false": False}.get(text, text)
        return _number(plain(text)) if each.kind == "number" else text


def _number(text: str, *, whole: bool = False) -> object:
    """So that it is written without quotes. What is no number is left for the loader to judge."""
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", text):
        return int(text)
    with contextlib.suppress(ValueError):
        return text if whole else float(text)
    return text
