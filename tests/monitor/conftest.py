import time
from types import SimpleNamespace

import pytest


@pytest.fixture
def path(tmp_path):
    return tmp_path / "monitor.db"


@pytest.fixture
def clock(monkeypatch):
    """The monitor's clock, which stands still until `clock.now` is changed."""
    fake = SimpleNamespace(now=float(int(time.time())), time=lambda: fake.now)
    monkeypatch.setattr("streammetrics.monitor.monitor.time", fake)
    return fake
