"""A zone's peak occupancy and median dwell, in each period."""

from functools import reduce

import numpy as np

from framebus_tools.analytics.report.periods import Counts, Times


def peaks(edges: Times, entries: Times, gone: Times) -> Counts:
    """The most that entries were ahead of those who had gone. In one frame, those who go are before those who come."""
    gone = np.sort(gone)
    firsts = np.searchsorted(entries, edges)
    peak = firsts[:-1] - np.searchsorted(gone, edges[:-1], "right")
    after_entry = np.arange(1, len(entries) + 1) - np.searchsorted(gone, entries, "right")
    np.maximum.at(peak, np.repeat(np.arange(len(peak)), np.diff(firsts)), after_entry)
    return peak


def peaks_apart(edges: Times, entries: Times, entered_in: Times, gone: Times, gone_in: Times) -> Counts:
    """The highest peak of any one stretch. `entered_in` and `gone_in` have the stretch of each time."""
    each = (peaks(edges, entries[entered_in == stretch], gone[gone_in == stretch]) for stretch in np.unique(entered_in))
    return reduce(np.maximum, each, np.zeros(len(edges) - 1, np.int64))


def medians(edges: Times, exits: Times, dwells: Times) -> Times:
    """Of the visits that end in each period. NaN where none does."""
    firsts = np.searchsorted(exits, edges)
    sizes = np.diff(firsts)
    ordered = np.append(dwells[np.lexsort((dwells, np.repeat(np.arange(len(sizes)), sizes)))], np.nan)
    middle = ordered[firsts[:-1] + (sizes - 1) // 2] + ordered[firsts[:-1] + sizes // 2]
    return np.where(sizes, middle / 2, np.nan)
