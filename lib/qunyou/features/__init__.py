"""One package for each thing that a user would name. Each has a `plugin`, and is found by that."""
