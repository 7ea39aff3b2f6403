"""Results that estimate nothing."""

from .result import Result


class Diagnostic(Result):
    """A fact about these very rows, such as a bound on rounding. It has no interval, and is never compared."""

    __slots__ = ()
