"""Failures that are reported in one line, with no traceback."""


class FramebusError(Exception):
    """A failure that is not a bug in framebus. The message says what, and what to do about it."""

    exit_status = 1


class UsageError(FramebusError):
    """The options, or the model that they name, are wrong. Trying again cannot help."""

    exit_status = 2


class AddressInUse(UsageError):
    """Another process listens there."""


class ProtocolError(FramebusError):
    """The other end of the bus broke its rules, or asked for what it cannot have."""


INTERRUPTED = 130
MAY_BE_WRONG = "RESULTS MAY BE WRONG"  # begins the warning of a failed self-check, which the doctor looks for
