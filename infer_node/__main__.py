"""The node as a child of `framebus run`."""

from common.log import start_logging
from common.process.lifeline import Lifeline
from infer_node import skip_model_converter
from infer_node.configuration import Configuration
from infer_node.publish.feed import Feed
from infer_node.settings import NodeSettings


def _work(settings: NodeSettings, configuration: Configuration, feed_fd: int, relays: bool) -> None:
    from infer_node.node import serve  # slow, so not before the heartbeats have started

    serve(settings, configuration, lifeline.updates(), Feed(feed_fd, relays))


start_logging("framebus node")
skip_model_converter()
lifeline = Lifeline()
lifeline.serve(_work)
