"""What an accumulator of your own is made from. docs/architecture.md shows one."""

from .inputs.batch import Batch, Rows
from .inputs.values import read_numbers
from .metrics.metric import Metric
from .state.moments import moments_of

__all__ = ["Batch", "Metric", "Rows", "moments_of", "read_numbers"]
