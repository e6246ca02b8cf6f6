"""What was said, in each chat."""

from qunyou.archive.chat import Archive, ChatArchive
from qunyou.archive.forgotten import Erasure, Forgotten
from qunyou.archive.imports import is_imported

__all__ = ["Archive", "ChatArchive", "Erasure", "Forgotten", "is_imported"]
