"""The node as a child of `framebus run`."""

from common.log import start_logging
from common.process.lifeline import serve_parent
from infer_node.settings import NodeSettings


def _work(settings: NodeSettings, feed_fd: int) -> None:
    from infer_node.node import serve  # slow, so not before the lifeline beats

    serve(settings, feed_fd)


start_logging("framebus node")
serve_parent(_work)
