"""Nested fields, lists in a cell, workbooks, NumPy's files and Parquet's pitfalls."""

import json
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streammetrics as sm
from streammetrics.sources.formats import numpy_files, workbooks

LABELS, SCORES = [0, 1, 1], [[0.75, 0.25], [0.5, 0.5], [0.0, 1.0]]
EXPECTED = sm.LogLoss().update(LABELS, SCORES)


def loss(source, y_true="y", y_pred="p", **more):
    return sm.evaluate(source, sm.LogLoss(), y_true=y_true, y_pred=y_pred, **more)


@pytest.mark.parametrize("form", ["lines", "lines with a gap", "array", "parquet"])
def test_nested_fields(write, form):
    records = [
        {"doc": {"gold": {"y": y}, "x": 9}, "doc.x": y, "out": {"p": p}} for y, p in zip(LABELS, SCORES, strict=True)
    ]
    path = write(
        json.dumps(records) if form == "array" else ("\n\n" if "gap" in form else "\n").join(map(json.dumps, records))
    )
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    else:
        assert loss(path, "doc.gold.y", ["out.p.0", "out.p.1"]) == EXPECTED
    assert loss(path, "Doc.Gold.y", "out.p") == loss(path, "doc.x", "out.p") == EXPECTED
    with pytest.raises(sm.InputError, match=r"no column 'doc.gold.z'.*'doc.gold.y'"):
        loss(path, "doc.gold.z", "out.p")


@pytest.mark.parametrize("gap", ['{"a": null}', '{"a": 3}', '{"a": {}}', "{}"])
def test_a_nested_field_that_a_record_lacks_is_missing(write, gap):
    mean = sm.evaluate(write(f'{{"a": {{"b": 2}}}}\n{gap}\n'), sm.Mean(nan_policy="omit"), y_true="a.b")
    assert (mean.mean(), mean.omitted) == (2, 1)


SPELLINGS = {
    "python": str,
    "json": lambda row: json.dumps(row, separators=(",", ":")),
    "numpy": lambda row: str(np.array(row)),
    "wrapped numpy": lambda row: np.array2string(np.array(row), max_line_width=5),
    "numpy's repr": lambda row: repr(np.float32(row)),
    "numpy scalars": lambda row: str(list(np.array(row))),
    "torch": lambda row: f"tensor({row}, device='cuda:0')",
}


@pytest.mark.parametrize("spelt", SPELLINGS.values(), ids=SPELLINGS)
def test_a_list_in_one_cell(write, spelt):
    path = write(pd.DataFrame({"y": LABELS, "p": map(spelt, SCORES)}).to_csv())
    assert loss(path) == EXPECTED
    assert sm.evaluate(path, sm.ConfusionMatrix(), y_true="y", y_pred="p") == sm.ConfusionMatrix().update(
        LABELS, SCORES
    )


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[0.1 0.2 ... 0.3]", "shortened for printing"),
        ("[0,5 0,5]", "need commas"),
        ("[0.5, oops]", "'oops', which is not a number"),
        ("[0.5, 0.5", "other rows hold lists"),
        ("0.5", "other rows hold lists"),
        ("[1]", "different lengths"),
        ("[]", "different lengths"),
        ("", "nan_policy"),
    ],
)
def test_a_bad_list(write, cell, message):
    with pytest.raises(sm.InputError, match=f"line 3, column 'p' .*{message}"):
        loss(write(f'y,p\n0,"[0.5, 0.5]"\n1,"{cell}"\n'))


@pytest.mark.parametrize(
    "labels", [["[0, 5]", "[5, 9]"], ["[CLS]", "x"], ["[0, 5)", "[5, 9)"], ["['a']", "['b']"], ["none", "[1, 2]"]]
)
def test_labels_in_brackets_stay_labels(write, labels):
    path = write(pd.DataFrame({"y": labels, "p": labels[::-1]}).to_csv())
    result = sm.evaluate(path, sm.ConfusionMatrix(), y_true="y", y_pred="p")
    assert result == sm.ConfusionMatrix().update(labels, labels[::-1])


@pytest.mark.parametrize("rows", ['7,"[1, 7]"', '[7],"[1 7]"', "7,\"['a, b', '7']\"", '[\'it\'],"[""it\'s"" \'it\']"'])
def test_lists_of_ids(write, rows):
    assert (
        sm.evaluate(write(f"y,p\n{rows}\n"), sm.Ranking(2, input="ids"), y_true="y", y_pred="p").compute()["mrr@2"]
        == 0.5
    )


def test_lists_of_tags(write):
    truth, tags = [["B-PER", "O"], ["B-LOC"]], [["B-PER", "O"], ["O"]]
    path = write(pd.DataFrame({"y": truth, "p": tags}).to_csv())
    assert sm.evaluate(path, sm.Spans(), y_true="y", y_pred="p") == sm.Spans().update(truth, tags)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    with open(path, "wb") as file:
        book.save(file)
    return path


def test_a_workbook_as_people_lay_it_out(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "_BLOCK_ROWS", 5)
    day = datetime(2024, 1, 31, 18, 30)
    rows = [
        [],
        [None, "Results"],
        [None, "Site", "final\nloss", "at"],
        [None, 7, 1 / 3, day],
        [],
        [None, "007", 2, day],
    ]
    path = workbook(tmp_path / "book", notes=[["Read me"]], rows=rows)
    template = sm.Window(sm.GroupBy(sm.Mean()), "1h")
    result = sm.evaluate(path, template, y_true="final loss", by="site", time="at")
    assert result == template.update([1 / 3, 2], by=["7", "007"], time=[day] * 2)
    workbook(path, rows=[*rows, [None, 7, "oops", day]])
    with pytest.raises(sm.InputError, match="book row 7, column 'final loss' is 'oops'"):
        sm.evaluate(path, sm.Mean(), y_true="final loss")


def test_the_sheet_is_never_guessed(tmp_path):
    path = workbook(tmp_path / "book.xlsx", a=[["x"], [1]], b=[["x"], [True], [False]])
    assert sm.evaluate(path, sm.Mean(), y_true="x", sheet="b").mean() == 0.5
    for more, message in [({}, "sheets 'a', 'b'. Name one in sheet="), ({"sheet": "c"}, "no sheet 'c'")]:
        with pytest.raises(sm.InputError, match=message):
            sm.evaluate(path, sm.Mean(), y_true="x", **more)


def test_numpy_files(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", y=np.array(LABELS, ">i2")[:, None], p=np.float16(SCORES), unread={})
    np.save(tmp_path / "b.npy", np.asfortranarray(np.column_stack([LABELS, SCORES])))
    np.save(tmp_path / "c.npy", np.array(list(zip(LABELS, SCORES, strict=True)), [("y", "i1"), ("p", "f8", 2)]))
    assert loss(tmp_path / "a.npz") == sm.LogLoss().update(LABELS, np.float16(SCORES))
    assert loss(tmp_path / "b.npy", "0", ["1", "2"]) == loss(tmp_path / "c.npy") == EXPECTED
    np.savez(tmp_path / "d.npz", y=np.array([b"a", b"b"]), p=["a", "a"])
    assert sm.evaluate(tmp_path / "d.npz", sm.ConfusionMatrix(), y_true="y", y_pred="p").accuracy() == 0.5


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (np.array([0.5, None, 0.5]), "holds Python objects"),
        (np.zeros((3, 2, 2)), r"'p' has the shape \(3, 2, 2\)"),
        (np.zeros(2), "have 3, 2 rows"),
        ([0.5, 0.5, 7], "row 2, column 'p'"),
    ],
)
def test_arrays_that_do_not_fit(tmp_path, scores, message):
    np.savez(tmp_path / "a.npz", y=LABELS, p=scores)
    with pytest.raises(sm.InputError, match=message):
        loss(tmp_path / "a.npz")


def test_files_that_are_cut_short_or_too_large_to_hold(tmp_path, write, monkeypatch):
    np.savez(tmp_path / "x.npz", x=LABELS)
    np.save(tmp_path / "x.npy", LABELS)
    paths = [tmp_path / "x.npz", workbook(tmp_path / "x.xlsx", a=[["x"], [1]]), write('[{"x": 1}]', "x.json")]
    for path in [*paths, tmp_path / "x.npy"]:
        with pytest.raises(sm.InputError, match=r"cut short|not one whole JSON array"):
            sm.evaluate(write(path.read_bytes()[:-1]), sm.Mean(), y_true="x")
    for path, module in zip(paths[:2], (numpy_files, workbooks), strict=True):
        monkeypatch.setattr(module, "MOST_BYTES", 5)
        with pytest.raises(sm.InputError, match=r"over 0 [MG]B"):
            sm.evaluate(path, sm.Mean(), y_true="x")


def test_a_zip_archive_is_no_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "rows.zip", "w") as archive:
        archive.writestr("rows.csv", "x\n1\n")
    with pytest.raises(sm.InputError, match="unpack it"):
        sm.evaluate(tmp_path / "rows.zip", sm.Mean(), y_true="x")


def test_parquet_checksums_are_checked(tmp_path):
    path, value = tmp_path / "rows", np.float64(1234.5).tobytes()
    options = {"compression": None, "write_statistics": False, "write_page_checksum": True}
    pq.write_table(pa.table({"x": [1234.5, 1.0]}), path, **options)
    path.write_bytes(path.read_bytes().replace(value, np.float64(1235.5).tobytes()))
    with pytest.raises(sm.InputError, match="damaged"):
        sm.evaluate(path, sm.Mean(), y_true="x")


def test_an_int96_time_does_not_wrap_around(tmp_path):
    table = pa.table({"x": [1], "t": [datetime(9999, 12, 31)]})
    pq.write_table(table, tmp_path / "rows", use_deprecated_int96_timestamps=True, store_schema=False)
    with pytest.raises(sm.InputError, match="row 1, column 't'"):
        sm.evaluate(tmp_path / "rows", sm.Window(sm.Mean(), "1d"), y_true="x", time="t")


def test_merged_cells_hold_their_value_in_each_row(tmp_path):
    book = openpyxl.Workbook()
    rows = [["Losses"], ["site", "x"], ["DE", 1], [None, 3], ["FR", 5], [], [None, 7]]
    for row in rows:
        book.active.append([None, *row])
    for cells in ("B1:C1", "B3:B4", "B5:B6", "C5:C6"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "book.xlsx")
    result = sm.evaluate(tmp_path / "book.xlsx", sm.GroupBy(sm.Mean()), y_true="x", by="site")
    assert result == sm.GroupBy(sm.Mean()).update([1, 3, 5, 7], by=["DE", "DE", "FR", None])


def test_a_far_off_cell_on_another_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "note"
    sheet = book.create_sheet("rows")
    sheet["A1"], sheet["A2"] = "x", 2
    book.save(tmp_path / "book.xlsx")
    assert sm.evaluate(tmp_path / "book.xlsx", sm.Mean(), y_true="x").mean() == 2
    with pytest.raises(sm.InputError, match=r"'Sheet' cannot be read .*far from its table"):
        sm.evaluate(tmp_path / "book.xlsx", sm.Mean(), y_true="note")


def test_amounts_as_text_in_a_workbook(tmp_path):
    path = workbook(tmp_path / "book", a=[["y", "p"], ["1,879.34", "1,700.10"], [250.5, 260.25]])
    for template in (sm.ConfusionMatrix(), sm.Regression()):
        with pytest.raises(sm.InputError, match=r"row 2, column 'y' .*thousands separators"):
            sm.evaluate(path, template, y_true="y", y_pred="p")


def test_bytes_that_are_not_utf8_and_many_fields_in_numpy_files(tmp_path):
    path, columns = tmp_path / "a.npy", {"y_true": "0", "y_pred": "1"}
    np.save(path, np.array([["é".encode("cp1252"), "è".encode("cp1252")]]))
    with pytest.raises(sm.InputError, match=r'do not fit UTF-8.*encoding="cp1252"'):
        sm.evaluate(path, sm.ConfusionMatrix(), **columns)
    assert sm.evaluate(path, sm.ConfusionMatrix(), **columns, encoding="cp1252").labels == ["è", "é"]
    np.save(path, np.ones(3, [(f"feature_{number}", "f8") for number in range(600)]))
    assert sm.evaluate(path, sm.Mean(), y_true="feature_599").total() == 3
