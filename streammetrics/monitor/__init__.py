"""Metrics in production: labels that come late, state that lasts, and alerts that rule out chance."""

from .alert import Alert
from .coverage import Coverage
from .drift_alert import DriftAlert
from .health import Problem
from .monitor import Monitor
from .verdict import Verdict

__all__ = ["Alert", "Coverage", "DriftAlert", "Monitor", "Problem", "Verdict"]
