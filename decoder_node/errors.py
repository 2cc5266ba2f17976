"""The ways in which a channel fails. They differ in what happens next."""

from common.errors import FramebusError


class SourceError(FramebusError):
    """The source failed. A camera is tried again; a file is not."""


class WrongPassword(SourceError):
    """The login was refused. The camera is retried, because its own settings may be corrected."""


class UnfitSource(FramebusError):
    """The source cannot be used as configured. It is not retried, even if it is a camera."""


class DeviceLost(FramebusError):
    """The GPU failed while decoding. The source is reopened with a new session, and a file resumes where it was."""


class IsRecording(Exception):
    """The address holds a recording, which has an end and must lose no frame. It is played as a file."""
