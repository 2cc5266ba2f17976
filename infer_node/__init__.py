"""The inference node: channels → batches → request pool → detections."""

import os

# Importing openvino reports to Google Analytics unless this is set first.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
