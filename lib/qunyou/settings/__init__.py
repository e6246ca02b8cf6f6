"""Declaring, loading and writing settings."""

from qunyou.settings.catalog import Catalog, Override
from qunyou.settings.core import Settings
from qunyou.settings.fields import Section, setting
from qunyou.settings.live import LiveConfig
from qunyou.settings.loading import Config, load_config

__all__ = [
    "Catalog",
    "Config",
    "LiveConfig",
    "Override",
    "Section",
    "Settings",
    "load_config",
    "setting",
]
