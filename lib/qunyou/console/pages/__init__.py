"""One module for each page."""

from qunyou.console.pages import (
    chats,
    knowledge,
    memory,
    overview,
    personas,
    scripts,
    settings,
    setup,
    stickers,
    tools,
    upkeep,
)

_MODULES = (
    overview,
    chats,
    memory,
    knowledge,
    stickers,
    personas,
    settings,
    tools,
    upkeep,
    setup,
    scripts,
)
PAGES = [module.page for module in _MODULES]
