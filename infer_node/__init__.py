"""The inference node: channels → batches → request pool → detections."""

import os
import sys

# Importing openvino reports to Google Analytics unless this is set first.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
# It also loads its model converter, if it can: 8 MB that we have no use for.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
