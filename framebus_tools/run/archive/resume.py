"""`--resume`: which of a folder's results are those that this run would give."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, structs

from common.errors import UsageError
from decoder_node.times.start_time import Pattern
from framebus_tools.printing import as_jsonl
from framebus_tools.run.archive.manifest import Entry
from framebus_tools.run.jobs.job import Job


def match(stored: list[Entry], wanted: Mapping[Job, Entry], folder: Path) -> dict[Job, Entry]:
    """Gives each of the stored results to a job: by its input's path, or else by its content.

    Raises if one is left over. Keeping it would mix two runs, and deleting it would lose what may be the only record.
    """
    matches: dict[Job, Entry] = {}

    def unmatched() -> list[tuple[Job, Entry]]:
        return [(job, entry) for job, entry in wanted.items() if job not in matches]

    def pair(entries: list[Entry], key: Callable[[Entry], Hashable], keys: Mapping[Job, Hashable]) -> list[Entry]:
        left: dict[Hashable, deque[Entry]] = defaultdict(deque)  # several, since a file may be given twice
        for entry in entries:
            left[key(entry)].append(entry)
        matches.update({job: left[its].popleft() for job, its in keys.items() if left.get(its)})
        return [entry for alike in left.values() for entry in alike]

    for key in (attrgetter("input", "channel"), attrgetter("input")):
        stored = pair(stored, key, {job: key(entry) for job, entry in unmatched()})
    sizes = {entry.size for entry in stored if entry.source}  # so that only likely files are read
    identities = {job: job.identity for job, entry in unmatched() if entry.size in sizes}
    if stored := pair(stored, attrgetter("source"), identities):
        others = f" ({len(stored)} result files are like that)" if stored[1:] else ""
        raise UsageError(
            f"{folder / stored[0].output} has the results of {stored[0].input}, which is not among the inputs{others}. "
            "Give the same inputs, move those results out of the folder, or choose another --output-dir"
        )
    return matches


def still_holds(old: Entry, new: Entry, job: Job) -> bool:
    """An input that cannot be reached, as on a disk that is not mounted, keeps its results."""
    unchanged = (old.size, old.modified_ns) == (new.size, new.modified_ns) and old.listing in (UNSET, new.listing)
    start = job.settings.start
    return (
        old.state == "done"
        and not job.source.pipe
        and (unchanged or (job.done and not new.size))
        and (old.own_model, old.own_settings) == (new.own_model, new.own_settings)
        and not (isinstance(start, Pattern) and start.tail(old.input) != start.tail(new.input))
    )


def carried_over(old: Entry, new: Entry) -> Entry:
    """The old entry, under the names that this run gives it."""
    name = old.name and new.name  # the first release did not record it
    return structs.replace(old, output=new.output, input=new.input, name=name, channel=new.channel)


def copy_renamed(path: Path, old: Entry, target: Path, new: Entry) -> bool:
    """Copy results, with the `channel` and `file` of the new entry. Returns False if they prove damaged."""
    with path.open("rb") as lines, target.open("w", encoding="utf-8") as file:
        for line in lines:
            try:
                result = msgspec.json.decode(line, type=dict[str, Any])
            except (msgspec.DecodeError, UnicodeDecodeError):
                target.unlink()
                return False
            result["channel"] = new.channel
            if "file" in result and old.name and new.name:
                below = str(result["file"]).removeprefix(old.name).lstrip("/")  # an image, in its folder
                result["file"] = os.path.join(new.name, below) if below else new.name
            file.write(as_jsonl([result]))
        file.flush()
        os.fsync(file.fileno())
    return True
