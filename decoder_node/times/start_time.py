"""`--start-time`: a time, or a strftime pattern that finds one in a file's path."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

from common.errors import UsageError

_EXAMPLES = "a time such as 2025-03-01T08:00, Unix seconds, or a pattern such as %Y%m%d_%H%M%S"
_UNIX_SECONDS = r"\d{9,10}(?:\.\d+)?"
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M"}
_PADDED = {"m": 2, "d": 2, "H": 2, "I": 2, "M": 2, "S": 2, "j": 3}  # a recorder may leave out their leading zeros
_OTHERS = {
    "Y": r"\d{4}",
    "y": r"\d{2}",
    "f": r"\d{1,6}",
    "s": _UNIX_SECONDS,
    "b": "[a-z]{3}",
    "B": "[a-z]{3,9}",
    "p": "[ap]m",
    "z": r"(?-i:Z)|[+-]\d\d:?\d\d",
}
_WHOLE_NUMBERS = r"(?:(?<!\d)|(?!\d))"  # matches anywhere but between two digits
_TOKEN = re.compile(r"%-?.?|\*+|.", re.DOTALL)
_WILDCARDS = {"*": f"{_WHOLE_NUMBERS}[^/]*?{_WHOLE_NUMBERS}", "?": "[^/]"}
_UTC_MARK = re.compile(r"(?:[.,]\d+)?(?:Z|[ _-]?(?i:UTC|GMT)(?![+-]\d))(?![A-Za-z])")
_OFFSET = re.compile(r"(?:[.,]\d+)?(\+(?:0\d|1[0-4]):?(?:00|30|45))(?!\d)")  # after a minus, it may be the end time
_MAX_STARS = 4
_YEARS = range(1971, 9999)


class Pattern:
    """It may match any part of a name. Each / in it takes in one more of the folders above the file."""

    def __init__(self, text: str) -> None:
        self._text = text
        spelled = re.sub("%.", lambda match: _SHORTHANDS.get(match[0], match[0]), text.replace("\\", "/"))
        tokens = [token.replace("%-", "%") for token in _TOKEN.findall(spelled)]
        self._codes = [token[1:] for token in tokens if _is_code(token)]
        self._check(sum(token.startswith("*") for token in tokens))
        parts = map(_expression, ["", *tokens], tokens, [*tokens[1:], ""])
        self._expression = re.compile(_WHOLE_NUMBERS + "".join(parts) + _WHOLE_NUMBERS, re.IGNORECASE | re.ASCII)
        self._depth = spelled.count("/") + 1

    def __str__(self) -> str:
        return self._text

    @property
    def has_hour(self) -> bool:
        return bool(set(self._codes) & set("HIs"))

    def tail(self, path: str) -> str:
        """As much of the path as is searched."""
        return "/".join(path.split("/")[-self._depth :])

    def find(self, path: str) -> datetime | None:
        """The first time in the path. Of a code that the pattern has twice, the later counts."""
        tail, at = self.tail(path), 0
        while match := self._expression.search(tail, at):
            at = match.start() + 1
            with suppress(ValueError):  # such as a serial number that has as many digits
                moment = _moment(dict(zip(self._codes, match.groups(), strict=True)))
                if moment.year in _YEARS:
                    return moment.replace(tzinfo=moment.tzinfo or _zone_at(tail, match.end(len(self._codes))))
        return None

    def _check(self, stars: int) -> None:
        codes = set(self._codes)
        if codes - {*_PADDED, *_OTHERS}:
            known = " ".join(f"%{code}" for code in sorted([*_PADDED, *_OTHERS, "F", "T", "R"], key=str.lower))
            raise UsageError(f"--start-time has a % code that is none of {known}")
        has_day = "j" in codes or ("d" in codes and codes & set("mbB"))
        if not ("s" in codes or (has_day and codes & set("Yy"))):
            raise UsageError("--start-time needs a year, a month and a day in its pattern, as in %Y%m%d_%H%M%S")
        if ("I" in codes) != ("p" in codes):
            raise UsageError("--start-time needs %I and %p together, for a 12-hour clock")
        if ("M" in codes and not codes & set("HI")) or ("S" in codes and "M" not in codes):
            raise UsageError("--start-time needs %H before %M, and %M before %S: %m is the month, and %M the minute")
        if stars > _MAX_STARS:
            raise UsageError(f"--start-time may have * up to {_MAX_STARS} times")


def _zone_at(name: str, at: int) -> tzinfo | None:
    if offset := _OFFSET.match(name, at):
        return datetime.strptime(offset[1], "%z").tzinfo
    return UTC if _UTC_MARK.match(name, at) else None


def parse_start_time(text: str) -> datetime | Pattern:
    if "%" in text:
        return Pattern(text)
    text = text.strip()
    if re.fullmatch(f"0|{_UNIX_SECONDS}", text):
        return datetime.fromtimestamp(float(text), UTC)
    with suppress(ValueError):
        moment = datetime.fromisoformat(re.sub(r" ?(UTC|z)$", "Z", text))
        if moment.year in _YEARS and not re.match(r"\d{9}", text):  # Python takes any ninth digit for the T
            return moment
    raise UsageError(f"--start-time must be {_EXAMPLES}")


def _moment(values: dict[str, str]) -> datetime:
    """From the text that each code has matched."""
    if "s" in values:
        return datetime.fromtimestamp(float(values["s"]) + float(f"0.{values.get('f', 0)}"), UTC)
    return datetime.strptime(" ".join(values.values()), " ".join(f"%{code}" for code in values))


def _is_code(token: str) -> bool:
    return token.startswith("%") and token != "%%"


def _expression(before: str, token: str, after: str) -> str:
    if not _is_code(token):
        return _WILDCARDS.get(token[0], re.escape(token[0]))
    if digits := _PADDED.get(token[1]):
        crowded = any(each[1:] in (*_PADDED, "Y", "y", "f") or each == "?" for each in (before, after))
        return rf"(\d{{{digits if crowded else 1},{digits}}})"
    return f"({_OTHERS[token[1]]})"
