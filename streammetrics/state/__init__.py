"""What accumulators keep: exact sums under integer keys, and their byte format."""
