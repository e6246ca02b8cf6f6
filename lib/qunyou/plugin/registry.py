"""Finding plugins, loading their parts when needed, and putting what they declare in order."""

from __future__ import annotations

import importlib
import importlib.util
import logging
import pkgutil
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from qunyou.plugin.commands import CommandTable
from qunyou.plugin.declaring import Hook, Plugin, Stage
from qunyou.plugin.tools import Tool
from qunyou.plugin.verbs import Verb
from qunyou.settings import Catalog

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])
ENTRY_POINT = "qunyou.plugins"
_OWN_GROUPS = ("cli", "jobs", "services", "upkeep")


class Hooks:
    """Each stage's hooks, of all plugins, in the order to run them."""

    def __init__(self, plugins: list[Plugin]) -> None:
        self.admit = in_order(plugins, lambda plugin: plugin.admit)
        self.observe = in_order(plugins, lambda plugin: plugin.observe)
        self.intercept = in_order(plugins, lambda plugin: plugin.intercept)
        self.wake = in_order(plugins, lambda plugin: plugin.wake)
        self.prepare = in_order(plugins, lambda plugin: plugin.prepare)
        self.brief = in_order(plugins, lambda plugin: plugin.brief)
        self.notice = in_order(plugins, lambda plugin: plugin.notice)
        self.before_send = in_order(plugins, lambda plugin: plugin.before_send)
        self.after_send = in_order(plugins, lambda plugin: plugin.after_send)
        self.started = in_order(plugins, lambda plugin: plugin.started)
        self.stopping = in_order(plugins, lambda plugin: plugin.stopping)
        self.toolbox = in_order(plugins, lambda plugin: plugin.toolbox)


def in_order(plugins: list[Plugin], stage: Callable[[Plugin], Stage[F]]) -> list[Hook[F]]:
    hooks = (hook for plugin in plugins for hook in stage(plugin).hooks)
    return sorted(hooks, key=lambda hook: hook.order)


class Plugins:
    def __init__(self, features: ModuleType, folder: Path, left_out: Collection[str]) -> None:
        self.catalog = Catalog()
        # Why each plugin that is not running failed, by name.
        self.failures: dict[str, str] = {}
        self._left_out = left_out
        self._modules: dict[Plugin, str] = {}
        self._users: set[Plugin] = set()
        self._guard = threading.RLock()
        for found in pkgutil.iter_modules(features.__path__, f"{features.__name__}."):
            self._add(importlib.import_module(found.name), built_in=True)
        for name, load in _user_plugins(folder):
            if name not in left_out:
                self._try(name, partial(self._add_users, load))

    def loaded(self, group: str = "chat", *, even_left_out: bool = False) -> list[Plugin]:
        """The plugins, with their parts for "chat", "cli", "jobs", "services" or "upkeep"."""
        with self._guard:
            wanted = [p for p in self._modules if even_left_out or p.name not in self._left_out]
            for plugin in wanted:
                if plugin not in self._users:
                    self._import_parts(plugin, group)
                elif not self._try(plugin.name, partial(self._import_parts, plugin, group)):
                    del self._modules[plugin]
            return [plugin for plugin in wanted if plugin in self._modules]

    @cached_property
    def for_chats(self) -> list[Plugin]:
        """Less any user's plugin that would take a name already in use, or declares it badly."""
        taken: set[str] = set()
        return [
            plugin
            for plugin in self.loaded()
            if self._try(plugin.name, partial(self._claim_names, plugin, taken))
        ]

    @cached_property
    def hooks(self) -> Hooks:
        return Hooks(self.for_chats)

    @cached_property
    def commands(self) -> CommandTable:
        return CommandTable([command for plugin in self.for_chats for command in plugin.commands])

    @cached_property
    def tools(self) -> list[Tool]:
        return [tool for plugin in self.for_chats for tool in plugin.tools]

    @property
    def verbs(self) -> list[Verb]:
        return [verb for plugin in self.loaded("cli") for verb in plugin.verbs]

    def provider_of(self, service: type) -> type:
        offers = (plugin.services.get(service) for plugin in reversed(self.loaded("services")))
        return next(filter(None, offers), service)

    def _add_users(self, load: Callable[[], ModuleType]) -> None:
        self._add(load(), built_in=False)

    def _add(self, module: ModuleType, *, built_in: bool) -> None:
        plugin = getattr(module, "plugin", None)
        if not isinstance(plugin, Plugin):
            raise TypeError("it has no `plugin = Plugin(...)`")
        if plugin.name in self.catalog.plugin_names:
            raise ValueError(f"the name '{plugin.name}' is taken")
        if not built_in and plugin.name in self._left_out:
            return
        sections: dict[tuple[str, ...], Any] = {(n,): each for n, each in plugin.sections.items()}
        if not built_in:
            sections = {("plugins", name): each for name, each in plugin.sections.items()}
            for section in sections.values():
                section()  # A plugin whose settings have no defaults must not stop the bot.
            self._users.add(plugin)
        self.catalog.plugin_names.add(plugin.name)
        self.catalog.sections |= sections
        self.catalog.overrides += [plugin.overrides] if plugin.overrides and built_in else []
        self._modules[plugin] = module.__name__

    def _import_parts(self, plugin: Plugin, group: str) -> None:
        for part in plugin.parts:
            if part == group or (group == "chat" and part not in _OWN_GROUPS):
                importlib.import_module(f"{self._modules[plugin]}.{part}")

    def _claim_names(self, plugin: Plugin, taken: set[str]) -> None:
        names = {f"command #{name.lower()}" for each in plugin.commands for name in each.names}
        names |= {f"tool {tool.name}" for tool in plugin.tools}
        if clashes := names & taken:
            raise ValueError(f"the {min(clashes)} is taken")
        if plugin in self._users:
            _ = [each.parameters for each in plugin.commands], [t.schema for t in plugin.tools]
        taken |= names

    def _try(self, name: str, step: Callable[[], object]) -> bool:
        try:
            step()
        except (Exception, SystemExit) as error:  # noqa: BLE001  # Boundary: plugin.
            self.failures[name] = f"{type(error).__name__}: {error}"
            log.error("plugin %s is left out (%s). Mend or remove it.", name, self.failures[name])
            return False
        return True


def _user_plugins(folder: Path) -> Iterator[tuple[str, Callable[[], ModuleType]]]:
    for path in sorted(folder.glob("[!._]*")):
        source = path / "__init__.py" if path.is_dir() else path
        is_test = path.name.startswith("test_") or path.name == "conftest.py"
        if source.suffix == ".py" and source.is_file() and not is_test:
            yield path.stem, partial(_import_file, f"qunyou_plugin_{path.stem}", source)
    for entry in entry_points(group=ENTRY_POINT):
        yield entry.name, partial(importlib.import_module, entry.module)


def _import_file(name: str, source: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, source)
    if not (spec and spec.loader):
        raise ImportError(f"can't load {source}")
    for stale in [each for each in sys.modules if each.startswith(f"{name}.")]:
        del sys.modules[stale]
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
