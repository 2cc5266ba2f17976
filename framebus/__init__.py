"""Get detections from a framebus node, a source or stored results. Only the names exported here are public."""

from framebus.analysis import analyse
from framebus.cluster.address import NatsLogin
from framebus.detection import Attribute, Detection, Keypoint, Mask
from framebus.messages import Count, Event, Frame, Preview, Status
from framebus.stored import read
from framebus.subscriber import Subscriber

__all__ = [
    "Attribute",
    "Count",
    "Detection",
    "Event",
    "Frame",
    "Keypoint",
    "Mask",
    "NatsLogin",
    "Preview",
    "Status",
    "Subscriber",
    "analyse",
    "read",
]
