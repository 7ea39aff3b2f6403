"""How accumulators show themselves."""

from typing import Any


class Showable:
    def report(self, *, intervals: bool = False, level: float = 0.95) -> str:
        raise NotImplementedError

    def plot(self, ax: Any = None) -> Any:
        raise NotImplementedError
