"""Exactly mergeable metric accumulators.

The public surface is the names below, and the modules `extend`, `monitor` and `integrations.*`.
"""

from .compose.bins import binned
from .compose.collection import Collection
from .compose.compare import compare
from .compose.estimate import estimate
from .compose.group_by import GroupBy
from .compose.jackknife import Jackknife
from .compose.rolling import Rolling
from .compose.window import Window
from .core.accumulator import Accumulator, from_bytes, load
from .errors import FormatError, InputError, InputWarning, MergeError
from .metrics.calibration import Calibration
from .metrics.confusion_matrix import ConfusionMatrix
from .metrics.curves import Curves
from .metrics.distribution import Distribution
from .metrics.log_loss import LogLoss
from .metrics.mean import Mean
from .metrics.multilabel import Multilabel
from .metrics.normalized_entropy import NormalizedEntropy
from .metrics.overlap import Overlap
from .metrics.query_auc import QueryAUC
from .metrics.ranking import Ranking
from .metrics.ratio import Ratio
from .metrics.regression import Regression
from .metrics.relative_error import RelativeError
from .metrics.spans import Spans
from .metrics.top_k import TopK
from .metrics.worst_rows import WorstRows
from .sources.evaluation import evaluate
from .threads import get_num_threads, set_num_threads

__version__ = "0.3.0"

__all__ = [
    "Accumulator",
    "Calibration",
    "Collection",
    "ConfusionMatrix",
    "Curves",
    "Distribution",
    "FormatError",
    "GroupBy",
    "InputError",
    "InputWarning",
    "Jackknife",
    "LogLoss",
    "Mean",
    "MergeError",
    "Multilabel",
    "NormalizedEntropy",
    "Overlap",
    "QueryAUC",
    "Ranking",
    "Ratio",
    "Regression",
    "RelativeError",
    "Rolling",
    "Spans",
    "TopK",
    "Window",
    "WorstRows",
    "binned",
    "compare",
    "estimate",
    "evaluate",
    "from_bytes",
    "get_num_threads",
    "load",
    "set_num_threads",
]
