"""`framebus report`."""

import logging
import sqlite3
from dataclasses import replace
from pathlib import Path

from common.errors import UsageError
from framebus_tools.analytics.history.reading import History
from framebus_tools.analytics.report.chart import as_svg
from framebus_tools.analytics.report.clock import Clock
from framebus_tools.analytics.report.counting import Report, make_report
from framebus_tools.analytics.report.formats import FORMATS
from framebus_tools.analytics.report.periods import Question
from framebus_tools.printing import write_last
from framebus_tools.settings import ReportSettings


def print_report(history: History, settings: ReportSettings) -> None:
    question = _question_of(settings)
    if settings.chart is not None and not settings.chart.lower().endswith(".svg"):
        raise UsageError("--chart draws SVG, so the file's name must end in .svg")

    def read(database: sqlite3.Connection) -> tuple[Report, Report]:
        """The report to print, and the one to draw. Totals are drawn by hour or by day, as suits their length."""
        report = make_report(database, question)
        if question.by or not settings.chart:
            return report, report
        return report, make_report(database, replace(question, by=report.periods.chart_unit))

    printed, drawn = history.read(read)
    if settings.chart:
        try:
            Path(settings.chart).write_text(as_svg(drawn), encoding="utf-8")
        except OSError as error:
            raise UsageError(f"cannot write {settings.chart}: {error.strerror}") from None
    write_last(FORMATS[settings.format](printed), interrupted=False)
    for warning in printed.warnings:
        logging.warning("%s", warning)


def _question_of(settings: ReportSettings) -> Question:
    clock = Clock.named(settings.timezone)
    since = None if settings.since is None else clock.parse(settings.since, "--since")
    until = None if settings.until is None else clock.parse(settings.until, "--until")
    if since is not None and until is not None and since >= until:
        raise UsageError("--since must be before --until. A date means its start: for one day, end at the next")
    return Question(clock, settings.by, since, until, settings.attribute or None)
