import subprocess
import sys
from pathlib import Path

import pytest

from streammetrics.monitor import Monitor

from .streams import counts, fetch, serving


def test_the_example_catches_the_scanner_that_slips_and_its_page_names_the_better_model(path):
    for module in ("flask", "gunicorn", "sklearn"):
        pytest.importorskip(module)
    example = Path(__file__).parents[2] / "examples" / "monitored_service.py"
    lines = subprocess.check_output([sys.executable, example, path], text=True, timeout=300).splitlines()
    assert [line.partition(" accuracy")[0][6:] for line in lines[:9]] == ["ok"] * 6 + ["ALERT ('warehouse',)"] * 3
    assert counts(Monitor(path)) == {"joined": 2 * 9 * 300, "pending_predictions": 2 * (10 * 375 - 9 * 300)}
    with serving(path, "--alert", "accuracy<0.9") as address:
        page = fetch(address)
    assert "shadow is better than live: its accuracy is higher" in page and "paired on the same 2,700 rows" in page
