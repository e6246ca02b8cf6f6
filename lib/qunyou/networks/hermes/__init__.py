"""Hermes Agent: its `send` command as a route, and its database as a record of a chat."""
