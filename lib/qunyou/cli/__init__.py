"""The command line."""

from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    """Run `qunyou` with these arguments, and return its exit code."""
    import gc

    # Importing makes many objects and no garbage, so collecting meanwhile only slows the start.
    gc.disable()
    try:
        from qunyou.cli.running import run
    finally:
        gc.freeze()
        gc.enable()
    return run(argv)
