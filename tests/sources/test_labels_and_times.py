from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm


def confusion(path, *classes, **settings):
    return sm.evaluate(path, sm.ConfusionMatrix(*classes, **settings), y_true="y", y_pred="p")


@pytest.mark.parametrize(
    ("words", "labels"),
    [
        ("1 1.0 +1 TRUE 1e+00 0 False -2", [1, 1, 1, 1, 1, 0, 0, -2]),
        ("9007199254740993 9007199254740992", [2**53 + 1, 2**53]),
        ("NA US EMEA", ["NA", "US", "EMEA"]),
        ("none some", ["none", "some"]),
        ("e\u0301 x \u00e9 \u00d6", ["\u00e9", "x", "\u00e9", "\u00d6"]),
        ("NA NA", ["NA", "NA"]),
        ("007 7 70", ["007", "7", "70"]),
        ("1E3 1000", ["1E3", "1000"]),
        ("12345678901234567890 1", ["12345678901234567890", "1"]),
        ("true false maybe", ["true", "false", "maybe"]),
    ],
)
def test_type_of_labels(write, words, labels):
    path = write("y,p\n" + "".join(f"{word},{word}\n" for word in words.split()))
    assert confusion(path) == sm.ConfusionMatrix().update(labels, labels)


def test_a_type_that_shows_after_a_million_rows(write, caplog):
    result = confusion(write("y,p\n" + "10,10\n20,10\n" * 600_000 + "10,other\n"))
    assert list(result.labels) == ["10", "20", "other"]
    assert result.matrix().tolist() == [[600_000, 0, 1], [600_000, 0, 0], [0, 0, 0]]
    assert "line 1200002, column 'p' is 'other'" in caplog.text


def test_the_order_of_files_does_not_change_the_type(write):
    paths = [write("y,p\n1,2\n", "a.csv"), write("y,p\nx,2\n", "b.csv")]
    assert confusion(paths) == confusion(paths[::-1]) == sm.ConfusionMatrix().update(["1", "x"], ["2", "2"])


def test_a_fraction_that_shows_late(write, small_blocks):
    path = write("y,p\n" + "1,2\n" * 99 + "1.5,2\n")
    result = sm.evaluate(path, sm.Regression(), y_true="y", y_pred="p")
    assert result == sm.Regression().update([1] * 99 + [1.5], [2] * 100)


def test_classes_settle_the_type(write):
    path = write("y,p\n1,1.0\n2.5,1\n")
    classes = ["1", "1.0", "2.5"]
    assert confusion(path, classes) == sm.ConfusionMatrix(classes).update(["1", "2.5"], ["1.0", "1"])
    with pytest.raises(sm.InputError, match="line 3, column 'p' is 'x'"):
        confusion(write("y,p\n1,1\n0,x\n"), 2)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,1.0\nx,x", "is '1.0', and another label is '1'"),
        ("yes,1\nno,0", "Words never match numbers"),
        ("1,1\n-100,0", "ignore=-100"),
        ("a,a\n-100,b", "line 3, column 'y' .*ignore=-100"),
        ('"1,879.34","1,700.10"\n250.50,260.25', "line 2, column 'y' .*thousands separators"),
        ('"1,000","2,000"\n250,260', "decimals or thousands"),
        ("$5,$7\n$12,$12", "or a unit"),
        ("1.5,2\noops,2", "line 3, column 'y' is 'oops', which is not a number"),
        ("1,0.7\n0,0.2", "line 2, column 'p' .*threshold="),
        ("cat,0.7\ndog,0.2", "column 'p'"),
        ("1,0.7\n0,0.2\n1,oops", "line 4, column 'p' is 'oops', which is not a number"),
    ],
)
def test_numbers_do_not_become_text_classes(write, rows, message):
    with pytest.raises(sm.InputError, match=message):
        confusion(write(f"y,p\n{rows}\n"))


@pytest.mark.parametrize(
    ("rows", "ignore", "kept"),
    [("1,1\nskip,1\n0,0", "skip", [1, 0]), ("a,a\n-100,?\nb,b", -100, ["a", "b"]), ("1,1\n0.5,1", 0.5, [1])],
)
def test_the_ignored_label_has_no_say_in_the_type(write, rows, ignore, kept):
    result = confusion(write(f"y,p\n{rows}\n"), ignore=ignore)
    assert result == sm.ConfusionMatrix(ignore=ignore).update(kept, kept)


def test_group_keys(write):
    path = write("year,version,zip,x\n2015,1.10,01234,1\n2015.0,1.1,,2\n")
    groups = sm.evaluate(path, sm.GroupBy(sm.Mean()), y_true="x", by=["year", "version", "zip"])
    assert set(groups.keys()) == {(2015, "1.10", "01234"), (2015, "1.1", None)}


def windows(write, words, **keywords):
    path = write("t;x\n" + "".join(f"{word};1\n" for word in words))
    return sm.evaluate(path, sm.Window(sm.Mean(), "1m"), y_true="x", time="t", **keywords)


def windows_of(*moments):
    return sm.Window(sm.Mean(), "1m").update([1] * len(moments), time=list(moments))


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.123456789Z",
        "%Y-%m-%d %H:%M:%S UTC",
        " %Y-%m-%d %H:%M ",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y %H:%M:%S",
        "%d %b %Y %H:%M",
        "%B %d, %Y %H:%M",
    ],
)
def test_date_spellings(write, spelling):
    moments = [datetime(2024, 2, 3, 18, 30, tzinfo=UTC), datetime(1969, 12, 31, 9, 5, tzinfo=UTC)]
    assert windows(write, [moment.strftime(spelling) for moment in moments]) == windows_of(*moments)


def test_offsets_and_seconds(write):
    expected = windows_of(*[datetime(2024, 1, 1, tzinfo=UTC)] * 3)
    assert windows(write, ["2024-01-01T05:30+05:30", "2023-12-31 19:00:00-0500", "2024-01-01"]) == expected
    assert windows(write, ["1704067200", "1704067200.5", "1.7040672e9"]) == expected


@pytest.mark.parametrize(
    ("word", "message", "time_format", "moment"),
    [
        ("01/02/2024", "the day or the month", "%d/%m/%Y", datetime(2024, 2, 1)),
        ("20240201", "date without dashes", "%Y%m%d", datetime(2024, 2, 1)),
        ("20240201", "date without dashes", "%s", np.datetime64(20240201, "s")),
        ("2024", "a year", "%Y", datetime(2024, 1, 1)),
        ("45306", "spreadsheet", "%s", 45306),
    ],
)
def test_a_doubtful_time_needs_its_format(write, word, message, time_format, moment):
    with pytest.raises(sm.InputError, match=f"line 2, column 't' .*{message}.*time_format="):
        windows(write, [word])
    assert windows(write, [word], time_format=time_format) == windows_of(moment)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["31/01/2024", "01/31/2024"], "not a time"),
        (["2024-02-28", "2024-02-30"], "not a time"),
        (["1704067200", "1704067200000"], "milliseconds"),
    ],
)
def test_bad_times(write, words, message):
    with pytest.raises(sm.InputError, match=f"line 3, column 't' .*{message}"):
        windows(write, words)


@pytest.mark.parametrize("dtype", [int, float, str])
def test_dates_without_dashes_in_a_data_frame(dtype):
    frame = pd.DataFrame({"x": [1, 1], "t": [20240101, 20240615]}).astype({"t": dtype})
    template, columns = sm.Window(sm.Mean(), "1m"), {"y_true": "x", "time": "t"}
    with pytest.raises(sm.InputError, match=r"row 0, column 't' .*time_format='%Y%m%d'"):
        sm.evaluate(frame, template, **columns)
    dates = datetime(2024, 1, 1), datetime(2024, 6, 15)
    assert sm.evaluate(frame, template, **columns, time_format="%Y%m%d") == windows_of(*dates)


@pytest.mark.parametrize(
    ("words", "days"),
    [
        (["2024-01-01 23:30"], [1]),
        (["01.01.2024 23:30"], [1]),
        (["2024-01-01T23:30Z"], [2]),
        (["2024-01-01 23:30 UTC"], [2]),
        (["2024-01-01 23:30", "2024-01-01T23:30Z"], [1, 2]),
    ],
)
def test_a_time_with_no_offset_is_in_the_zone_of_the_window(write, words, days):
    path = write("t;x\n" + "".join(f"{word};1\n" for word in words))
    daily = sm.evaluate(path, sm.Window(sm.Mean(), "1d", tz="Europe/Berlin"), y_true="x", time="t")
    assert [start.day for start, _, _ in daily.history()] == days


def test_steps_are_not_taken_for_years(write):
    template = sm.Window(sm.Ratio(), 10)
    result = sm.evaluate(write("t,a,b\n2000,1,2\n2010,3,4\n"), template, y_true="a", y_pred="b", time="t")
    assert result == template.update([1, 3], [2, 4], time=[2000, 2010])
