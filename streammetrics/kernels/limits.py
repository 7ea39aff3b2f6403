"""Constants that kernels share with their callers. This module does not import numba."""

# What a pass over scores must do besides finding the top class and the truth's rank.
ORDER_ONLY, LOGITS, PROBABILITIES = 0, 1, 2

LANES = 16  # of a vector. It is the same on every CPU, since it fixes the order in which a row is summed
CHUNK = 16 * LANES  # columns. If a lane added more than 16 terms in float32, it would show in the loss

# Why a row was refused.
MISSING, IMPROBABLE = -1, -2

EPSILON = 2.0**-52
SLACK = 1e-4  # how far outside [0, 1] a probability may lie
SUM_SLACK = 0.05  # how far from 1 a row of them may sum

# For the keys of the score sketch: the bits of 0.5 and of 1.0, and a key that no score has.
HALF_BITS, ONE_BITS, NO_KEY = 0x3FE0 << 48, 0x3FF0 << 48, -(2**63)
