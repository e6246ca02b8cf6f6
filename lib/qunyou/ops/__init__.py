"""Setting a bot up, knowing that it works, and keeping it so."""
