"""The inference node: channels → batches → request pools → detections."""

import os
import sys

# Importing openvino reports to Google Analytics unless this is set first.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"


def skip_model_converter() -> None:
    """Saves 8 MB if it is called before `import openvino`. It removes `convert_model`, so only our commands call it."""
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
