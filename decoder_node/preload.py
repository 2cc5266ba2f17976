"""Imports ahead what a decoder imports only when it needs it, so that many forked decoders share one copy."""

import pkgutil
from contextlib import suppress
from importlib import import_module

import decoder_node

_ELSEWHERE = ("common.gpu.comparison", "common.gpu.va", "natsort", "zoneinfo")


def preload() -> None:
    """No module may start a thread, or open a file, a device or a driver, while it is imported."""
    ours = [module.name for module in pkgutil.walk_packages(decoder_node.__path__, "decoder_node.")]
    for name in (*ours, *_ELSEWHERE):
        if not name.endswith(".__main__"):
            with suppress(ImportError):  # only a decoder that needs it should fail
                import_module(name)
