"""What the history page reads: a tracker's --state and --snapshots."""

from framebus_tools.services.view.history.routes import History

__all__ = ["History"]
