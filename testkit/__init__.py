"""Synthetic clips and models, RTSP cameras and scoring, for both the tests and the benchmarks."""

import sys

COMMAND = [sys.executable, "-P", "-m", "framebus_tools"]
