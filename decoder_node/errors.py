"""The ways in which a channel fails. They differ in what happens next."""

from common.errors import FramebusError


class SourceError(FramebusError):
    """The source failed. A camera is tried again; a file is not."""


class WrongPassword(SourceError):
    """The source of this name refused the login. A camera is retried, because its own settings may be corrected."""

    def __str__(self) -> str:
        return f"{self.args[0]}: wrong user name or password (401)"


class NoPicture(SourceError):
    """The source has ended before its first picture."""

    def __init__(self, name: str, key_frames_only: bool = False) -> None:
        what = "no key frame in it could be decoded. Try without --key-frames-only"
        super().__init__(f"{name}: {what if key_frames_only else 'no picture in it could be decoded'}")


class UnfitSource(FramebusError):
    """The source cannot be used as configured. It is not retried, even if it is a camera."""


class NoKeyFrame(FramebusError):
    """The stream's first true picture has no key frame before it. Only FFmpeg's own decoder can start there."""

    def __init__(self) -> None:
        super().__init__("the stream starts without a key frame, as with intra refresh")


class DeviceLost(FramebusError):
    """The GPU failed while decoding. The source is reopened with a new session, and a file resumes where it was."""


class IsRecording(Exception):
    """The address holds a recording, which has an end and must lose no frame. It is played as a file."""

    def __init__(self, size: int = 0, modified_ns: int = 0) -> None:
        super().__init__(size, modified_ns)
        self.size, self.modified_ns = size, modified_ns
