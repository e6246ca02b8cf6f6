"""The settings as a form, made from their declarations and from what the file holds."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic_core import to_jsonable_python

from qunyou.masking import mask_secrets
from qunyou.settings import Catalog, Section, Settings
from qunyou.settings.catalog import KeyPath
from qunyou.settings.loading import mark
from qunyou.settings.reference import Declared, declared

Kind = Literal["choice", "number", "text", "lines", "pairs"]
# In a key, the place of an item that is yet to be added.
NEW = "+"


@dataclass(frozen=True)
class Input:
    declared: Declared
    kind: Kind
    choices: tuple[str, ...]
    # What the file holds, as the form shows it; for a secret, nothing.
    text: str
    is_set: bool
    # What applies if it is left empty.
    otherwise: str

    @property
    def name(self) -> str:
        return self.declared.key

    @property
    def secret(self) -> bool:
        return mark(self.declared.field, "secret")

    @property
    def common(self) -> bool:
        return mark(self.declared.field, "common")


@dataclass
class Group:
    path: KeyPath
    title: str
    about: str = ""
    # "optional" is off while empty. A "list" or "table" holds "item"s, and one "new" to fill in.
    kind: Literal["plain", "optional", "list", "table", "item", "new"] = "plain"
    stored: Any = None
    inputs: list[Input] = field(default_factory=list)
    groups: list["Group"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def digest(self) -> str:
        """Tells whether an item is still the one that was shown."""
        return hashlib.sha256(repr(self.stored).encode()).hexdigest()[:12]

    def walk(self) -> Iterator["Group"]:
        yield self
        for group in self.groups:
            yield from group.walk()

    def all_inputs(self) -> list[Input]:
        return [each for group in self.walk() for each in group.inputs]


def settings_form(
    catalog: Catalog, stored: Any, general: Settings | None, *, one_chat: bool
) -> Group:
    """`stored` is the file's contents, or a chat's part of them, which inherits from `general`."""
    form = Group((), "基本", stored=stored)
    for each in declared(catalog):
        is_top = len(each.path) == 1 or each.path[:-1] == ("plugins",)
        if is_top and (each.per_chat or not one_chat):
            section = catalog.sections.get(each.path)
            in_force = general and (general.of(section) if section else getattr(general, each.key))
            within = _inside(stored, "plugins") if len(each.path) > 1 else stored
            _add(form, each, _inside(within, each.path[-1]), in_force, one_chat)
    return form


def _inside(stored: Any, key: str) -> Any:
    return stored.get(key) if isinstance(stored, dict) else None


def _add(parent: Group, each: Declared, stored: Any, in_force: Any, one_chat: bool) -> None:
    section, origin = each.holds, get_origin(each.field.annotation)
    if section is None:
        parent.inputs.append(_input(each, stored, in_force, one_chat))
        return
    group = Group(each.path, each.field.title or each.key, each.field.description or "")
    group.stored = stored
    if origin in (list, dict):
        group.kind = "list" if origin is list else "table"
        for key, item in [*_items(stored, as_list=origin is list), (NEW, None)]:
            title = "添加" if key == NEW else f"第 {int(key) + 1} 条" if origin is list else key
            inner = Group(
                (*each.path, key), title, kind="new" if key == NEW else "item", stored=item
            )
            group.groups.append(_filled(inner, section, None, one_chat))
    else:
        group.kind = "plain" if each.is_group else "optional"
        _filled(group, section, in_force, one_chat)
    if group.all_inputs():
        parent.groups.append(group)


def _items(stored: Any, *, as_list: bool) -> list[tuple[str, Any]]:
    if not as_list:
        return list(stored.items()) if isinstance(stored, dict) else []
    items = stored if isinstance(stored, list) else [stored] if stored else []
    return [(str(index), item) for index, item in enumerate(items)]


def _filled(group: Group, section: type[Section], in_force: Any, one_chat: bool) -> Group:
    for name, info in section.model_fields.items():
        each = Declared((*group.path, name), info, mark(info, "per_chat"))
        if each.per_chat or not one_chat:
            _add(group, each, _inside(group.stored, name), getattr(in_force, name, None), one_chat)
    return group


def _input(each: Declared, stored: Any, in_force: Any, one_chat: bool) -> Input:
    kind, choices = _kind(each.field.annotation)
    secret = mark(each.field, "secret")
    # What is in force comes from a preset, a variable or the top level, unless it is this value.
    inherited = in_force is not None and (one_chat or stored is None)
    otherwise = in_force if inherited else None if each.field.is_required() else each.default
    shown = ["" if secret else _as_text(value, kind) for value in (stored, otherwise)]
    return Input(each, kind, choices, shown[0], stored not in (None, ""), shown[1])


def _kind(annotation: Any) -> tuple[Kind, tuple[str, ...]]:
    origin, inside = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        return _kind(next(each for each in inside if each is not NoneType))
    if annotation is bool or origin is Literal:
        return "choice", tuple(map(str, inside)) or ("true", "false")
    kinds: dict[object, Kind] = {int: "number", float: "number", list: "lines", dict: "pairs"}
    return kinds.get(origin or annotation, "text"), ()


def _as_text(value: Any, kind: Kind) -> str:
    value = to_jsonable_python(value)
    if value in (None, [], {}):
        return ""
    if isinstance(value, dict):
        text = "\n".join(f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in value.items())
    elif isinstance(value, list):
        text = "\n".join(map(str, value))
    else:
        text = str(value).removesuffix(".0" if kind == "number" else "")
        text = text.lower() if isinstance(value, bool) else text
    return mask_secrets(text).strip()
