"""How many jobs may run at once."""

import os
from collections.abc import Sequence

from common.bus.protocol import MAX_CHANNELS
from common.errors import UsageError
from common.process.fd_limits import BASE_FDS, FDS_PER_CHANNEL, require_fds
from framebus_tools.run.jobs.job import Job


def files_at_once(jobs: Sequence[Job], most: int | None) -> int:
    """How many of the files may be decoded at a time. Raises if the jobs need more channels or fds than there are."""
    files = sum(job.queues and not job.done for job in jobs)
    steady = sum(not job.queues and not job.done for job in jobs)
    at_once = min(most or max(8, 2 * len(os.sched_getaffinity(0))), files, MAX_CHANNELS - steady)
    if at_once < bool(files):
        raise UsageError(f"a node takes {MAX_CHANNELS} channels at once, and these sources need more: split them")
    require_fds(BASE_FDS + FDS_PER_CHANNEL * (steady + at_once), f"a run of {steady + at_once} channels")
    return at_once
