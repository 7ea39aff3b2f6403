"""Metrics in production: labels that come late, state that lasts, and alerts that rule out chance."""

import sys

from .alerts import alert, drift_alert, health, parts, timeline, unlabelled, verdict
from .alerts.alert import Alert
from .alerts.drift_alert import DriftAlert
from .alerts.health import Problem
from .alerts.verdict import Verdict
from .monitor import Monitor
from .reading import coverage
from .reading.coverage import Coverage

__all__ = ["Alert", "Coverage", "DriftAlert", "Monitor", "Problem", "Verdict"]

# Stored pickles name these modules by their former places.
for _module in (alert, coverage, drift_alert, health, parts, timeline, unlabelled, verdict):
    sys.modules[f"{__name__}.{_module.__name__.rpartition('.')[2]}"] = _module
