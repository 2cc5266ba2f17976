"""The `framebus` command, the launcher, and the services that are built on `Subscriber`."""

import os
import sys

# Import the `common` that lies beside this package, even if the user has one on PYTHONPATH.
sys.path.insert(0, os.path.dirname(os.path.dirname(__file__)))
import common  # noqa: F401

del sys.path[0]
