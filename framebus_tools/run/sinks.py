"""Where the supervisor passes results."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from framebus_tools import printing
from framebus_tools.printing import Result
from framebus_tools.run.jobs.job import Job


class Sink(Protocol):
    def analysed(self, batch: Sequence[Result]) -> None:
        """Take a batch's results. Blocking here holds the files back."""

    def finished(self, job: Job) -> None:
        """The job has no more results. It failed if it has an error."""


class Relay(Protocol):
    """Publishes in the node's place."""

    @property
    def watched(self) -> frozenset[bytes]:
        """The topic prefixes of the previews that it wants."""

    def heard(self, kind: str, body: Result) -> None:
        """Take a status or a preview. They come in order with the results."""

    def tick(self, jobs: Mapping[str, Job], serial: int) -> None:
        """Called several times a second, with the serial number of the configuration that the node has accepted."""


class Printer:
    def __init__(self, form: str) -> None:
        self._render = {"text": printing.as_text, "jsonl": printing.as_jsonl}.get(form)
        self.frames = 0

    def analysed(self, batch: Sequence[Result]) -> None:
        if self._render:
            printing.write(self._render(batch))
        self.frames += len(batch)

    def finished(self, job: Job) -> None:
        pass
