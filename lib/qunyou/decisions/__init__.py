"""Why the bot spoke or kept quiet."""

from qunyou.decisions.log import Decision, Decisions
from qunyou.decisions.reasons import Reason, declare, explain

__all__ = ["Decision", "Decisions", "Reason", "declare", "explain"]
