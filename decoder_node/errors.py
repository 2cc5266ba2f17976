"""The ways in which a channel fails. They differ in what happens next."""

from common.errors import FramebusError


class SourceError(FramebusError):
    """The source failed. A camera is tried again; a file is not."""


class WrongPassword(SourceError):
    """The camera is tried again too: it may be the one that is set up wrongly."""


class UnfitSource(FramebusError):
    """Trying again cannot help, not even with a camera."""


class DeviceLost(FramebusError):
    """The GPU failed under way. The source is opened again with a new session, a file at its position."""


class IsRecording(Exception):
    """The address holds a recording, which has an end and must lose no frame. It is played as a file."""
