"""The ways in which a channel fails. They differ in what happens next."""

from common.errors import FramebusError


class SourceError(FramebusError):
    """The source failed. A camera is tried again; a file is not."""


class WrongPassword(SourceError):
    """The source of this name refused the login. A camera is retried, because its own settings may be corrected."""

    def __str__(self) -> str:
        return f"{self.args[0]}: wrong user name or password (401)"


class UnfitSource(FramebusError):
    """The source cannot be used as configured. It is not retried, even if it is a camera."""


class DeviceLost(FramebusError):
    """The GPU failed while decoding. The source is reopened with a new session, and a file resumes where it was."""


class IsRecording(Exception):
    """The address holds a recording, which has an end and must lose no frame. It is played as a file."""

    def __init__(self, size: int = 0, modified_ns: int = 0) -> None:
        super().__init__(size, modified_ns)
        self.size, self.modified_ns = size, modified_ns
