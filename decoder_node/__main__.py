"""A decoder as a child of `framebus run`. Its one argument is its channel, for the logs and for `ps`."""

import sys

from common.log import start_logging
from common.process.lifeline import serve_parent
from decoder_node.position import Position
from decoder_node.settings import DecoderSettings
from decoder_node.sources.source import Source


def _work(source: Source, bus: str, settings: DecoderSettings, start: Position) -> object:
    from decoder_node.node import serve  # slow, so not before the lifeline beats

    return serve(source, sys.argv[1], bus, settings, start)


start_logging(f"framebus channel {sys.argv[1]}")
serve_parent(_work)
