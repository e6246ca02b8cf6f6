"""One zip file that holds a home, made while everything runs; and a home from such a file."""

from qunyou.ops.backup.contents import Manifest
from qunyou.ops.backup.making import Backup, make_backup
from qunyou.ops.backup.restoring import Restored, check_backup, in_the_way, restore_backup

__all__ = [
    "Backup",
    "Manifest",
    "Restored",
    "check_backup",
    "in_the_way",
    "make_backup",
    "restore_backup",
]
