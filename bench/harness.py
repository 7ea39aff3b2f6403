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


def turn(work, budget):
    """The times of one run or more."""
    times = []
    time.sleep(0.05)  # lets the spinning threads of whoever ran before go to sleep
    while not times or (sum(times) < budget and len(times) < 50):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times


def in_turns(works, budget=2.0):
    """Each one's answer, from a run that warms it up, and its time in each of 3 to 9 rounds.

    They take short turns because the speed of a shared machine drifts by more than many of the gaps between them.
    """
    answers, rounds = [work() for work in works], []
    gc.collect()
    start = time.perf_counter()
    while len(rounds) < 3 or (len(rounds) < 9 and time.perf_counter() - start < budget * len(works)):
        rounds.append([statistics.median(turn(work, 0.1)) for work in works])
    return answers, np.array(rounds).T


def median_time(work):
    """The median of at least three runs, and the answer."""
    (answer,), (times,) = in_turns([work], 1.0)
    return float(np.median(times)), answer


def race(work, ours, peers, target=None, *, read=None, tolerance=1e-9, per=1, note=""):
    """Time `ours` and each of `peers` (name to function), and check that all return the same numbers.

    `read` is a plain read of the input. Times are divided by `per`, for functions that take many steps.
    """
    (answer, *answers), (mine, *others) = in_turns([ours, *peers.values(), *[read] * bool(read)])
    for name, theirs in zip(peers, answers, strict=False):
        np.testing.assert_allclose(answer, theirs, rtol=tolerance, atol=tolerance, err_msg=f"{work}: {name} disagrees")
    # Another's time is ours by its median ratio to ours, so that each is compared within its own round.
    own = float(np.median(mine)) / per
    scaled = [own * float(np.median(times / mine)) for times in others]
    times = dict(zip(peers, scaled, strict=False))
    fastest = min(times, key=times.get)
    rest = [f"{name} {duration(seconds)}" for name, seconds in times.items() if name != fastest]
    return Row(work, own, fastest, times[fastest], target, read and scaled[-1], "; ".join(filter(None, [note, *rest])))
