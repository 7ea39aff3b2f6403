"""Numbers in, numbers out: ratios, curves and intervals. Nothing here knows of accumulators."""
