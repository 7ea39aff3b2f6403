"""JAX on several processes: merging the accumulators of all of them."""

from ..compose.templates import checked_template
from ..errors import require
from ._ranks import A, merged_over_ranks

__all__ = ["sync"]

jax = require("jax", "jax")
multihost_utils = require("jax.experimental.multihost_utils", "jax")


def sync(acc: A) -> A:
    """Return a new accumulator with the rows of every JAX process, which must all call this.

    `acc` stays as it is. With one process, the result is a copy. If some process has a refused batch that
    `non_blocking=True` has not reported yet, every process raises its `InputError`.
    """
    checked_template(acc)
    return acc.copy() if jax.process_count() == 1 else merged_over_ranks(acc, multihost_utils.process_allgather)
