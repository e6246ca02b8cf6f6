"""Settings that follow their files."""

import logging
import threading
from collections.abc import Callable

from qunyou.home import Home
from qunyou.settings.catalog import Catalog
from qunyou.settings.loading import Config, load_config
from qunyou.settings.writing import Changes, write_settings
from qunyou.store import Stamp, stamp

log = logging.getLogger(__name__)


class LiveConfig:
    def __init__(self, home: Home, catalog: Catalog) -> None:
        self.home = home
        self.catalog = catalog
        self._guard = threading.Lock()
        before = [stamp(home.config), stamp(home.env)]
        self.current = self._load()
        self._loaded = self._seen = [*before, *map(stamp, self.current.word_files)]

    def refresh(self, *, at_once: bool = False) -> bool:
        """Load changed files. On SettingsError, raised once an edit, the last good ones stay."""
        with self._guard:
            earlier, self._seen = self._seen, self._stamps()
            # An editor empties the file before it writes: look again before believing that.
            half_saved = self._seen != earlier and any(each and not each[0] for each in self._seen)
            if self._seen == self._loaded or (half_saved and not at_once):
                return False
            self._loaded = self._seen
            self.current = self._load()
            return True

    def write(self, changes: Changes | Callable[[Config], Changes]) -> None:
        write_settings(self.home, self.catalog, changes)
        self.refresh(at_once=True)

    def _load(self) -> Config:
        config = load_config(self.home, self.catalog)
        for warning in config.warnings:
            log.warning("%s", warning)
        return config

    def _stamps(self) -> list[Stamp]:
        return list(map(stamp, (self.home.config, self.home.env, *self.current.word_files)))
