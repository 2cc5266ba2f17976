"""Read detections from a framebus node. Only the names exported here are public."""

from framebus.messages import Count, Detection, Event, Frame, Preview, Status
from framebus.subscriber import Subscriber

__all__ = ["Count", "Detection", "Event", "Frame", "Preview", "Status", "Subscriber"]
