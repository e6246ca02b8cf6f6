"""Models: where each role's calls go, what may be spent, and what was."""

from qunyou.llm.budget import BudgetSpent, Purpose
from qunyou.llm.client import Models
from qunyou.llm.failures import ModelError, NoModel
from qunyou.llm.ledger import Ledger, Usage
from qunyou.llm.targets import Target
from qunyou.llm.wire import Completion, ToolCall, loose_json

__all__ = [
    "BudgetSpent",
    "Completion",
    "Ledger",
    "ModelError",
    "Models",
    "NoModel",
    "Purpose",
    "Target",
    "ToolCall",
    "Usage",
    "loose_json",
]
