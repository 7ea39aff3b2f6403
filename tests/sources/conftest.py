import pytest

from streammetrics.sources import files
from streammetrics.sources.formats import text


@pytest.fixture
def write(tmp_path):
    def write(content, name="rows.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """Puts the seams between blocks, which a large file has, into a small one."""
    monkeypatch.setattr(text, "BLOCK_BYTES", 128)
    monkeypatch.setattr(files, "_UPDATE_BYTES", 300)
