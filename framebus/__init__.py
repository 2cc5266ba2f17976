"""Read detections from a framebus node. Only the names exported here are public."""

from framebus.messages import Detection, Frame, Status
from framebus.subscriber import Subscriber

__all__ = ["Detection", "Frame", "Status", "Subscriber"]
