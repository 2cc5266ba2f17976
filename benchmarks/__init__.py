"""Measurements. Each module is a command: `python -m benchmarks.NAME --help`."""

import infer_node  # noqa: F401  (turns OpenVINO's telemetry off before anything imports it)
