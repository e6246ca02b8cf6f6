#!/usr/bin/env python3
"""The hourly sweep of the stickers. The same as `qunyou stickers sweep`."""

from lib.launcher import script

if __name__ == "__main__":
    script("stickers", "sweep")
