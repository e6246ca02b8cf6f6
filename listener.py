#!/usr/bin/env python3
"""Archives messages and answers them. The same as `qunyou listen`."""

from lib.launcher import script

if __name__ == "__main__":
    script("listen")
