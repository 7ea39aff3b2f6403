"""Shortcuts for small batches, large batches and devices. Each may decline, and none changes a result."""
