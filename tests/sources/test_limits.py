"""Small files that unpack to much, and large ones, in a process with little memory and time."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streammetrics as sm

resource = pytest.importorskip("resource")

# Arrow reserves much address space that it never uses, so the cap is loose and the peak is measured too.
PROGRAM = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
import streammetrics as sm
for path in sys.argv[1:]:
    try:
        print(sm.evaluate(path, sm.ConfusionMatrix(), y_true="y", y_pred="p").count)
    except sm.InputError as error:
        print(error)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def capped(*paths):
    if sys.platform != "linux":
        pytest.skip("reads the peak from /proc")
    done = subprocess.run([sys.executable, "-c", PROGRAM, *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *results, peak = done.stdout.splitlines()
    assert int(peak) < 600 << 10
    return results


def repeated(path, length, rows, **options):
    codes = np.minimum(np.arange(rows, dtype=np.int32), 1)  # The first row is short, and gives no hint.
    text = pa.DictionaryArray.from_arrays(codes, ["b", "a" * length])
    pq.write_table(pa.table({"y": text, "p": ["b"] * rows}), path, store_schema=False, compression="zstd", **options)
    assert path.stat().st_size < 2000
    return path


def test_a_long_string_that_repeats_in_parquet(tmp_path):
    refused, read = capped(repeated(tmp_path / "a", 100_000, 100_000), repeated(tmp_path / "b", 10_000, 50_000))
    assert "repeats long text, which unpacks to over 1 GB" in refused
    assert read == "50000"


def test_a_long_json_array(tmp_path):
    record = json.dumps({"y": 1, "p": 0, "text": "a" * 2000 + "\U0001f600"})  # Python keeps 4 bytes for each letter
    with open(tmp_path / "rows.json", "w") as file:
        file.writelines(["[", *[record + ","] * 70_000, record, "]"])
    assert capped(tmp_path / "rows.json") == ["70001"]


@pytest.mark.parametrize("options", [{}, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}])
def test_text_in_every_encoding_and_within_lists_and_records(tmp_path, options):
    tags = [["B-X", "O"], ["O"], ["B-Y"]] * 200
    table = pa.table({"y": tags, "out": [{"note": "n", "p": row} for row in tags]})
    pq.write_table(table, tmp_path / "rows", row_group_size=500, **options)
    assert sm.evaluate(tmp_path / "rows", sm.Spans(), y_true="y", y_pred="out.p") == sm.Spans().update(tags, tags)


@pytest.mark.parametrize("kind", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())], ids=str)
def test_every_type_of_text(tmp_path, kind):
    try:
        pq.write_table(pa.table({"y": pa.array(["a", "b"], kind), "p": ["a", "a"]}), tmp_path / "rows")
    except pa.ArrowNotImplementedError:
        pytest.skip("this release of Arrow cannot write it")
    assert sm.evaluate(tmp_path / "rows", sm.ConfusionMatrix(), y_true="y", y_pred="p").accuracy() == 0.5
