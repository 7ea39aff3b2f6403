"""Files and data frames, read in chunks into an accumulator."""
