"""Metrics in production: labels that come late, state that lasts, and alerts that rule out chance."""

from .alert import Alert, Verdict
from .coverage import Coverage
from .monitor import Monitor

__all__ = ["Alert", "Coverage", "Monitor", "Verdict"]
