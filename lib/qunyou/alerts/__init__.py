"""The queue of what the owner must be told. Any process adds to it; each route empties it."""

from qunyou.alerts.queue import Alert, Alerts

__all__ = ["Alert", "Alerts"]
