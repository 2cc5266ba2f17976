"""Runs one of our modules as a child process: `python -P bootstrap.py MODULE [ARGUMENT…]`.

`python -m` would take a user's own `common` package, if PYTHONPATH has one.
"""

import os
import runpy
import sys


def command_for(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", __file__, module, *arguments]


if __name__ == "__main__":
    sys.path.insert(0, os.path.normpath(f"{__file__}/../../.."))
    import common  # noqa: F401

    del sys.path[0], sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__")
