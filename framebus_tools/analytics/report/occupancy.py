"""A zone's peak occupancy and median dwell, in each period."""

import numpy as np

from framebus_tools.analytics.report.periods import Counts, Times


def peaks(edges: Times, entries: Times, exits: Times, still_inside: Times) -> Counts:
    """The most that entries were ahead of exits.

    In one frame, those who leave go before those who come, unless they are `still_inside` when their visit is cut off.
    """
    gone = np.sort(np.where(still_inside, np.nextafter(exits, np.inf), exits))
    firsts = np.searchsorted(entries, edges)
    peak = firsts[:-1] - np.searchsorted(gone, edges[:-1], "right")
    after_entry = np.arange(1, len(entries) + 1) - np.searchsorted(gone, entries, "right")
    np.maximum.at(peak, np.repeat(np.arange(len(peak)), np.diff(firsts)), after_entry)
    return peak


def medians(edges: Times, exits: Times, dwells: Times) -> Times:
    """Of the visits that end in each period. NaN where none does."""
    firsts = np.searchsorted(exits, edges)
    sizes = np.diff(firsts)
    ordered = np.append(dwells[np.lexsort((dwells, np.repeat(np.arange(len(sizes)), sizes)))], np.nan)
    middle = ordered[firsts[:-1] + (sizes - 1) // 2] + ordered[firsts[:-1] + sizes // 2]
    return np.where(sizes, middle / 2, np.nan)
