"""What an accumulator of your own is made from. docs/architecture.md shows one."""

from .core.metric import Metric
from .core.result import Result
from .core.row_metric import RowMetric
from .inputs.batch import Batch, Rows
from .inputs.readers import read_class_scores, read_labels, read_sequences
from .inputs.roles import Role
from .inputs.values import read_numbers
from .state.moments import moments_of

__all__ = [
    "Batch",
    "Metric",
    "Result",
    "Role",
    "RowMetric",
    "Rows",
    "moments_of",
    "read_class_scores",
    "read_labels",
    "read_numbers",
    "read_sequences",
]
