"""Finding what is wrong, and saying how to mend it."""

from qunyou.ops.doctor.examining import examine
from qunyou.ops.doctor.report import as_markdown

__all__ = ["as_markdown", "examine"]
