"""What was said, in each chat."""

from qunyou.archive.chat import Archive, ChatArchive
from qunyou.archive.forgotten import Erasure, Forgotten

__all__ = ["Archive", "ChatArchive", "Erasure", "Forgotten"]
