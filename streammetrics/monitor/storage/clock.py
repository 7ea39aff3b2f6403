"""How far the clock is believed. Nothing is deleted on the word of a clock that may have jumped.

One reading cannot tell a jump from a quiet spell. So writers keep a few marks: the latest readings that were at
least `spacing` apart. A wrong clock must run for several spacings before it has replaced them all.
"""

from collections.abc import Sequence

from ...inputs.keys.times import SECOND

MARKS = 5
SKEW = 300 * SECOND  # by which the clocks of sound hosts may differ


class Clock:
    """Times are microseconds since 1970."""

    def __init__(self, reading: int, marks: Sequence[int], spacing: int) -> None:
        if len(marks) < MARKS:  # before the first write there is at most the time of making the monitor
            marks = [min([reading, *marks])] * MARKS
        ordered = sorted(marks)
        is_behind = reading < ordered[1] - SKEW
        self.marks = [*marks] if abs(reading - marks[-1]) < spacing else [*marks[1:], reading]
        self.now = ordered[MARKS // 2] if is_behind else reading  # waits run by this
        self.latest = ordered[-1] + spacing if is_behind else reading  # rows up to this are not ahead
        self.settled = min(self.now, *self.marks)  # what is old by this may be deleted
        has_leapt = self.marks[-1] - self.marks[-2] >= 2 * spacing
        self.steady = min(self.now, self.marks[-2]) if has_leapt else self.now  # for what can be put right later
