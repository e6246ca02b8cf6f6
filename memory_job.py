#!/usr/bin/env python3
"""Consolidates the memories that are due. The same as `qunyou memory run`."""

from lib.launcher import script

if __name__ == "__main__":
    script("memory", "run")
