"""The base classes, then one file for each accumulator."""
