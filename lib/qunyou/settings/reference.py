"""The declarations as one flat list, and the sample file and reference page made from it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from qunyou.settings.catalog import Catalog, KeyPath
from qunyou.settings.core import Settings
from qunyou.settings.fields import Section
from qunyou.settings.loading import mark
from qunyou.settings.problems import section_in

SAMPLE_HEAD = """\
# Every setting with its default. Copy this file to config.yaml, and uncomment what you change.
# Made by `qunyou settings sample`.

# The groups that it serves, and whatever differs in a chat.
chats:
  # group:20001: {}
  # group:20002: {trigger: {mode: smart}}
  # private:10001: {proactive: {enabled: true}}"""
REFERENCE_HEAD = """\
# Settings reference

Every key of `config.yaml`, as printed by `qunyou settings reference`. Any of them can differ
for one chat under `chats`, except those marked †. [Settings](settings.md) explains the file."""
_SIGNS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_WORDS = {bool: "true or false", int: "whole number", float: "number", str: "text"}


@dataclass(frozen=True)
class Declared:
    path: KeyPath
    field: FieldInfo
    per_chat: bool

    @property
    def key(self) -> str:
        return ".".join(self.path)

    @property
    def default(self) -> Any:
        return to_jsonable_python(self.field.get_default(call_default_factory=True))

    @property
    def holds(self) -> type[Section] | None:
        """The section that it is, or that each of its items is."""
        return section_in(self.field.annotation)

    @property
    def is_group(self) -> bool:
        return self.field.annotation is self.holds

    @property
    def allowed(self) -> str:
        limits = [
            f"{sign} {getattr(limit, name):,}"
            for limit in self.field.metadata
            for name, sign in _SIGNS.items()
            if hasattr(limit, name)
        ]
        return ", ".join([_type_name(self.field.annotation), *limits])


def _type_name(annotation: Any) -> str:
    origin, inside = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(f"`{value}`" for value in inside)
    if origin in (list, tuple, dict):
        held = section_in(annotation)
        return ("table" if origin is dict else "list") + (f" of {_link(held)}" if held else "")
    if inside:
        return _type_name(inside[0])
    held = section_in(annotation)
    return _link(held) if held else _WORDS.get(annotation, "any")


def _link(section: type[Section]) -> str:
    return f"[{section.__name__}](#{section.__name__.lower()})"


def declared_in(
    section: type[Section], at: KeyPath = (), *, per_chat: bool = True
) -> Iterator[Declared]:
    """Each setting of a section, and of the groups within it."""
    for name, field in section.model_fields.items():
        each = Declared((*at, name), field, per_chat and mark(field, "per_chat"))
        yield each
        if each.is_group and each.holds:
            yield from declared_in(each.holds, each.path, per_chat=each.per_chat)


def declared(catalog: Catalog) -> Iterator[Declared]:
    yield from declared_in(Settings)
    for path, section in sorted(catalog.sections.items()):
        title, about = section.model_config.get("title"), " ".join((section.__doc__ or "").split())
        yield Declared(path, FieldInfo(annotation=section, title=title, description=about), True)
        yield from declared_in(section, path)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def sample_config(catalog: Catalog) -> str:
    lines, in_plugins = [SAMPLE_HEAD], False
    for each in declared(catalog):
        if each.path[0] == "plugins" and not in_plugins:
            lines.append("\nplugins:")
            in_plugins = True
        indent = "  " * (len(each.path) - 1)
        gap = "" if indent else "\n"
        lines.append(f"{gap}{indent}# {each.field.title or each.key}: {each.field.description}")
        if each.is_group:
            lines.append(f"{indent}{each.path[-1]}:")
        else:
            lines.append(f"{indent}# {each.path[-1]}: {_json(each.default)}")
    return "\n".join(lines) + "\n"


def reference_page(catalog: Catalog) -> str:
    everything = list(declared(catalog))
    tables: dict[str, tuple[str, list[Declared]]] = {"General": ("", [])}
    for each in everything:
        if each.is_group and each.path[:-1] in ((), ("plugins",)):
            tables[f"`{each.key}`"] = (each.field.description or "", [])
        elif not each.is_group:
            tables["General" if len(each.path) == 1 else next(reversed(tables))][1].append(each)
    for each in everything:  # The list grows as shapes within shapes are found.
        if each.holds and not each.is_group and each.holds.__name__ not in tables:
            inside = [one for one in declared_in(each.holds) if not one.is_group]
            tables[each.holds.__name__] = (f"The shape of `{each.key}`, and its like.", inside)
            everything.extend(inside)
    parts = [REFERENCE_HEAD]
    for heading, (about, rows) in tables.items():
        head = "| Key | Value | Default | Meaning |\n|---|---|---|---|"
        parts += [f"## {heading}", about, "\n".join([head, *map(_row, rows)])]
    return "\n\n".join(filter(None, parts)) + "\n"


def _row(each: Declared) -> str:
    default = "" if each.default in (None, "", [], {}) else f"`{_json(each.default)}`"
    meaning = f"{each.field.title}. {each.field.description}{'' if each.per_chat else ' †'}"
    cells = (f"`{each.key}`", each.allowed, default, meaning)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
