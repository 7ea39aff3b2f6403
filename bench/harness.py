"""Timing, agreement checks and the result rows that every suite prints."""

import gc
import statistics
import time
from dataclasses import dataclass

import numpy as np


@dataclass
class Row:
    work: str
    ours: float  # seconds
    peer: str = ""
    theirs: float | None = None  # seconds, for the fastest peer
    target: float | None = None  # the least ratio that we aim for
    read: float | None = None  # seconds for a plain read of the input
    note: str = ""

    def __str__(self):
        ratio = self.theirs / self.ours if self.theirs else None
        verdict = "" if self.target is None else f"{self.target:g}x{'' if ratio >= self.target else ' MISSED'}"
        cells = [
            self.work,
            duration(self.ours),
            f"{self.peer}, {duration(self.theirs)}" if self.theirs else "",
            f"{ratio:.3g}x" if ratio else "",
            verdict,
            f"{self.ours / self.read:.1f}x" if self.read else "",
            self.note,
        ]
        return "| " + " | ".join(cells) + " |"


HEADER = "| work | ours | fastest peer | speed-up | aim | over a plain read | notes |\n" + "| --- " * 7 + "|"


def duration(seconds):
    unit, scale = next(pair for pair in (("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 0)) if seconds >= pair[1])
    return f"{seconds / (scale or 1e-9):.3g} {unit}"


def median_time(work, budget=1.0):
    """The median of at least three runs, after one to warm up, and that run's answer."""
    answer, times = work(), []
    gc.collect()
    time.sleep(0.2)  # lets the spinning threads of whoever ran before go to sleep
    while len(times) < 3 or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times), answer


def race(work, ours, peers, target=None, *, read=None, tolerance=1e-9, per=1, note=""):
    """Time `ours` and each of `peers` (name to function), and check that all return the same numbers.

    `read` is a plain read of the input. Times are divided by `per`, for functions that take many steps.
    """
    mine, answer = median_time(ours)
    times = {}
    for name, peer in peers.items():
        times[name], theirs = median_time(peer)
        np.testing.assert_allclose(answer, theirs, rtol=tolerance, atol=tolerance, err_msg=f"{work}: {name} disagrees")
    fastest = min(times, key=times.get)
    others = [f"{name} {duration(seconds / per)}" for name, seconds in times.items() if name != fastest]
    plain = median_time(read)[0] / per if read else None
    return Row(
        work,
        mine / per,
        fastest,
        times[fastest] / per,
        target,
        plain,
        "; ".join(filter(None, [note, *others])),
    )
