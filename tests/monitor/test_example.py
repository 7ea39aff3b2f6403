import subprocess
import sys
from pathlib import Path

import pytest

from streammetrics.monitor import Monitor

from .streams import counts


def test_the_example_catches_the_scanner_that_slips(path):
    for module in ("flask", "gunicorn", "sklearn"):
        pytest.importorskip(module)
    example = Path(__file__).parents[2] / "examples" / "monitored_service.py"
    lines = subprocess.check_output([sys.executable, example, path], text=True, timeout=300).splitlines()
    assert [line.partition(" accuracy")[0][6:] for line in lines[:9]] == ["ok"] * 6 + ["ALERT ('warehouse',)"] * 3
    assert counts(Monitor(path)) == {"joined": 9 * 300, "pending_predictions": 10 * 375 - 9 * 300}
