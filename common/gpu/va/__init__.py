"""A small binding of libva: a display, NV12 surfaces that processes can share, and a scaler."""

from common.gpu.va.display import Display, Surface, VaError
from common.gpu.va.processor import Colours, Processor

__all__ = ["Colours", "Display", "Processor", "Surface", "VaError"]
