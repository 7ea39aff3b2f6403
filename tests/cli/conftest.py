import json
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

from streammetrics.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def metrics(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, caplog):
    """Runs the command in an empty folder, after writing the given files there: rows_csv is rows.csv."""
    monkeypatch.chdir(tmp_path)

    def run(command, **files):
        for name, content in files.items():
            Path(name.replace("_", ".")).write_text(content, encoding="utf-8")
        caplog.clear()
        try:
            status = main(shlex.split(command))
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return Result(status, out, "".join(f"{note}\n" for note in caplog.messages) + err)

    return run
