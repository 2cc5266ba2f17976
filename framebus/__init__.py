"""Read detections from a framebus node. Only the names exported here are public."""

from framebus.detection import Detection
from framebus.messages import Count, Event, Frame, Preview, Status
from framebus.stored import read
from framebus.subscriber import Subscriber

__all__ = ["Count", "Detection", "Event", "Frame", "Preview", "Status", "Subscriber", "read"]
