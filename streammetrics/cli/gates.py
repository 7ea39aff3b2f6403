"""Conditions on a metric, such as 'f1_macro>=0.8'."""

import argparse
import difflib
import math
import operator
import re
from collections.abc import Mapping
from typing import NamedTuple

from ..errors import InputError

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


class Gate(NamedTuple):
    key: str
    comparison: str
    bound: float

    def __str__(self) -> str:
        return f"{self.key}{self.comparison}{self.bound!r}"

    def value(self, metrics: Mapping[str, float]) -> float:
        if self.key not in metrics:
            nearest = ", ".join(map(repr, difflib.get_close_matches(self.key, metrics, n=5, cutoff=0)))
            raise InputError(f"There is no metric {self.key!r}. The nearest are {nearest}.")
        return metrics[self.key]

    def holds(self, metrics: Mapping[str, float]) -> bool:
        """False for an undefined metric, whichever way the comparison points."""
        return bool(_COMPARISONS[self.comparison](self.value(metrics), self.bound))


def parse_gate(text: str) -> Gate:
    """Return an argparse type. The last comparison splits it, since a group's name in the key may have one too."""
    if found := re.fullmatch(r"(?s)\s*(\S.*?)\s*([<>]=?)\s*([+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)\s*", text):
        gate = Gate(found[1], found[2], float(found[3]))
        if math.isfinite(gate.bound):
            return gate
    raise argparse.ArgumentTypeError(
        f"{text!r} is not a metric, one of >= <= > <, and a number. Put it in quotes, as in 'f1_macro>=0.8'."
    )
