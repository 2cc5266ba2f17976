"""The view as a child of `framebus run`."""

from common.log import start_logging
from common.process.lifeline import Lifeline
from framebus_tools.settings import ListenSettings, ViewSettings


def _work(listen: ListenSettings, settings: ViewSettings, follows_edits: bool) -> None:
    from framebus_tools.services.view.server import serve  # slow, so not before the heartbeats have started

    serve(listen, settings, is_child=True, follows_edits=follows_edits)


start_logging("framebus view")
Lifeline().serve(_work)
