"""The long-running process: it archives what is said, and answers."""
