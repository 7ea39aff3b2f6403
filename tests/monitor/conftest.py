import time
from types import SimpleNamespace

import pytest

from streammetrics.monitor.storage.postgres import PostgresStore

from .server import Server, programs


@pytest.fixture
def path(tmp_path):
    return tmp_path / "monitor.db"


@pytest.fixture(scope="session")
def server():
    pytest.importorskip("psycopg")
    if not programs():
        pytest.skip("needs PostgreSQL's server programs")
    server = Server("fsync=off")  # a commit still reaches the operating system, so it survives a killed server
    server.start()
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, path):
    """Where to make a monitor, in each of the stores."""
    return path if request.param == "sqlite" else request.getfixturevalue("server").fresh_url()


@pytest.fixture
def clock(monkeypatch):
    """The monitor's clock, which stands still until `clock.now` is changed."""
    fake = SimpleNamespace(now=float(int(time.time())), time=lambda: fake.now)
    monkeypatch.setattr("streammetrics.monitor.monitor.time", fake)
    asking = PostgresStore._time_after
    monkeypatch.setattr(PostgresStore, "_time_after", lambda *given: asking(*given) and int(fake.now * 10**6))
    return fake
