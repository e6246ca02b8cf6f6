"""A library of terms, questions and passages, looked up for each turn."""

from qunyou.features.knowledge.settings import KnowledgeSettings
from qunyou.plugin import Plugin

plugin = Plugin(
    "knowledge",
    settings=KnowledgeSettings,
    parts=["hooks", "commands", "services", "cli", "jobs", "upkeep"],
)
