"""Measurements. The commands are `python -m benchmarks`, and its modules accuracy, idle, mot and soak."""

import infer_node  # noqa: F401  (turns OpenVINO's telemetry off before anything imports it)
