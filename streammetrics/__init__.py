"""Exactly mergeable metric accumulators."""

__version__ = "0.1.0"
