#!/usr/bin/env python3
"""The five-minute tick. The same as `qunyou tick`."""

from lib.launcher import script

if __name__ == "__main__":
    script("tick")
