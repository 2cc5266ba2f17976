"""A zone's peak occupancy and median dwell, in each period."""

from collections import Counter
from functools import reduce

import numpy as np

from framebus_tools.analytics.report.periods import Counts, Times


def peaks(edges: Times, entries: Times, gone: Times) -> Counts:
    """Each period's peak of entries less exits. Within one frame, exits count before entries."""
    gone = np.sort(gone)
    firsts = np.searchsorted(entries, edges)
    peak = firsts[:-1] - np.searchsorted(gone, edges[:-1], "right")
    after_entry = np.arange(1, len(entries) + 1) - np.searchsorted(gone, entries, "right")
    np.maximum.at(peak, np.repeat(np.arange(len(peak)), np.diff(firsts)), after_entry)
    return peak


def peaks_apart(edges: Times, before: Counter[int], entries: Times, gone: Times) -> Counts:
    """The highest peak of any one stretch. `before` has those that were inside at the first edge.

    `entries` and `gone` each have a row of times, and a row of their stretches.
    """
    entered, left, none = _by_stretch(*entries), _by_stretch(*gone), np.empty(0)
    each = (before[key] + peaks(edges, entered.get(key, none), left.get(key, none)) for key in {*before, *entered})
    return reduce(np.maximum, each, np.zeros(len(edges) - 1, np.int64))


def _by_stretch(times: Times, stretches: Times) -> dict[int, Times]:
    order = np.argsort(stretches, kind="stable")
    keys, firsts = np.unique(stretches[order], return_index=True)
    return dict(zip(map(int, keys), np.split(times[order], firsts)[1:], strict=True))


def medians(edges: Times, exits: Times, dwells: Times) -> Times:
    """Of the visits that end in each period. NaN where none does."""
    firsts = np.searchsorted(exits, edges)
    sizes = np.diff(firsts)
    ordered = np.append(dwells[np.lexsort((dwells, np.repeat(np.arange(len(sizes)), sizes)))], np.nan)
    middle = ordered[firsts[:-1] + (sizes - 1) // 2] + ordered[firsts[:-1] + sizes // 2]
    return np.where(sizes, middle / 2, np.nan)
