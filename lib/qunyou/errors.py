"""Expected failures. The text of each is one line: what happened, then the remedy."""

from pathlib import Path


class QunyouError(Exception):
    """A failure that the operator can act on. Shown without a traceback."""

    exit_code = 1


class UsageError(QunyouError):
    """A wrong argument."""

    exit_code = 2


class SettingsError(UsageError):
    """A wrong setting. `key` is its dotted name, where the fault lies with one."""

    def __init__(self, source: str, key: str, cause: str) -> None:
        super().__init__(": ".join(part for part in (source, key, cause) if part))
        self.key = key
        self.cause = cause


class DamagedFile(QunyouError):
    """A stored file that can't be read, and so is left exactly as it is."""

    def __init__(self, path: Path, cause: str, remedy: str = "") -> None:
        usual = "Mend it in an editor, restore it from a backup, or delete it to start it afresh."
        super().__init__(f"{path} is damaged ({cause}) and was left as it is. {remedy or usual}")
        self.path = path
        self.cause = cause


class WriteFailed(QunyouError):
    """The disk refused a write. What was there before is still there."""

    def __init__(self, path: Path, error: OSError) -> None:
        super().__init__(
            f"can't write {path} ({error.strerror or error}). "
            "Free some disk space, or make that folder writable."
        )


class LockTimeout(QunyouError):
    """Another process held a lock for too long."""


class Refusal(Exception):
    """Raised by a command or a tool to decline. The member, or the model, reads its text."""
