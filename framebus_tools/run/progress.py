"""How far the files have come: a bar on a terminal, and a line for each finished file anywhere else."""

import logging
import sys
from collections.abc import Sequence
from typing import Self

from framebus_tools.printing import Result
from framebus_tools.run.jobs.job import Job

log = logging.getLogger(__name__)


class Progress:
    def __init__(self, jobs: Sequence[Job], prints_results: bool) -> None:
        self._files = files = {job for job in jobs if not job.endless}
        self._total, self._done, self._frames = len(files), sum(job.done for job in files), 0
        self._may_be_files = [job for job in jobs if job.source.may_be_recording]
        self._bar = None
        if files and sys.stderr.isatty() and not (prints_results and sys.stdout.isatty()):
            from rich import console, progress

            columns = progress.BarColumn(), progress.MofNCompleteColumn(), "files, {task.fields[frames]} frames"
            times = progress.TimeElapsedColumn(), progress.TimeRemainingColumn()
            self._bar = progress.Progress(
                *columns, *times, console=console.Console(stderr=True), redirect_stdout=False, redirect_stderr=False
            )
            self._task = self._bar.add_task("", total=self._total, completed=self._done, frames=0)

    def analysed(self, batch: Sequence[Result]) -> None:
        self._frames += len(batch)
        if self._bar:
            self._bar.update(self._task, frames=self._frames)

    def finished(self, job: Job) -> None:
        self._files.update(other for other in self._may_be_files if not other.endless)
        if job not in self._files:
            return
        self._total = len(self._files)
        self._done += 1
        if self._bar:
            self._bar.update(self._task, completed=self._done, total=self._total)
        elif self._total > 1:
            outcome = "failed" if job.error else f"{job.position.sent} frames"
            log.info("%d/%d files: %s, %s", self._done, self._total, job.source.name, outcome)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
