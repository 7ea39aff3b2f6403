"""The floor for any metric: reading its input once, on the threads that we use."""

import numba
import numpy as np

from streammetrics.threads import in_parts


@numba.njit(nogil=True)
def _fold(words):
    folded = 0
    for i in range(len(words)):
        folded ^= words[i]
    return folded


def plain_read(*arrays):
    flat = [np.asarray(array).reshape(-1).view(np.int64) for array in arrays]

    def read(start, stop):
        return [_fold(words[len(words) * start // 64 : len(words) * stop // 64]) for words in flat]

    return lambda: in_parts(read, 64, 1)
