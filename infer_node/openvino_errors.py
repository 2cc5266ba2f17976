"""Shortens OpenVINO's errors to the part that a user can act on."""

import re

_SOURCE_LOCATION = re.compile(r"(Exception from|Check '.*' failed at) \S+:\d+:?")


def summarise(error: object) -> str:
    return " ".join(_SOURCE_LOCATION.sub("", str(error)).split())[:400]
