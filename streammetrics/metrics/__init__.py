"""One file for each accumulator."""

import sys

from ..core import accumulator, metric
from ..stats import per_class

# Stored pickles name these modules by their former places.
for _module in (accumulator, metric, per_class):
    sys.modules[f"{__name__}.{_module.__name__.rpartition('.')[2]}"] = _module
