#!/usr/bin/env python3
"""Add entries to the library. The same as `qunyou knowledge import`."""

from lib.launcher import script

if __name__ == "__main__":
    script("knowledge", "import")
