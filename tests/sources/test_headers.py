"""Files with no header, and rows that must not be taken for one."""

import numpy as np
import pytest

import streammetrics as sm

TRUTH, GUESSES = ["cat", "cat", "dog", "cat", "dog"], ["cat", "dog", "dog", "dog", "cat"]


def lines(*columns, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


@pytest.mark.parametrize("delimiter", [",", "\t", ";", " ", "   ", ", "])
@pytest.mark.parametrize("ending", ["", "\n\n"])
def test_columns_go_by_number(write, delimiter, ending):
    path = write(lines(TRUTH, GUESSES, delimiter=delimiter) + ending)
    result = sm.evaluate(path, sm.ConfusionMatrix(), y_true=0, y_pred="1", header=False)
    assert result == sm.ConfusionMatrix().update(TRUTH, GUESSES)


def test_a_quote_among_tokens_swallows_no_row(write):
    path = write('He O O\n" O O\nEU B-ORG O\n" O O\n\n, O O\n')
    assert sm.evaluate(path, sm.ConfusionMatrix(), y_true=1, y_pred=2, header=False).accuracy() == 0.8


def test_the_number_of_a_column_is_no_class(write):
    path = write("2;0,75;0,25\n1;0,5;0,5\n")
    result = sm.evaluate(path, sm.LogLoss([2, 1]), y_true=0, y_pred=[1, 2], header=False)
    assert result == sm.LogLoss([2, 1]).update([2, 1], np.array([[0.75, 0.25], [0.5, 0.5]]))


@pytest.mark.parametrize(
    ("content", "names", "header", "message"),
    [
        (lines(TRUTH, GUESSES), ("cat", "dog"), True, "line 2 could be a header or a row.*header=False"),
        ("1,1\n0,1\n0,0\n0,1\n", ("0", "1"), True, "line 2 could be a header or a row"),
        ("0,1\n1,1\n", ("0", "1"), True, "line 1 could be a header or a row"),
        ("0,1\n0.5,0.5\n0,1\n", ("0", "1"), True, "line 3 could be a row, or the header again"),
        ("a,b\nc,d\ne,f\n", ("c", "d"), True, "line 1 stands above the header, but could be a row"),
        (lines(TRUTH, GUESSES), ("y", "p"), True, "no column 'y'.*header=False"),
        (lines(TRUTH, GUESSES), (1, 2), False, "no column 2. It has 2 columns"),
        ("a,a\n,\nb,b\n", (0, 1), False, "line 2, column 0 .*nan_policy"),
        ("a,a\nb\nb,b\n", (0, 1), False, "line 2 has 1 field, but the first row has 2"),
    ],
)
def test_a_row_is_never_skipped(write, content, names, header, message):
    with pytest.raises(sm.InputError, match=message):
        sm.evaluate(
            write(content),
            sm.Regression() if "0.5" in content else sm.ConfusionMatrix(),
            y_true=names[0],
            y_pred=names[1],
            header=header,
        )


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("spam,guess\nspam,spam\nham,spam\n", ("spam", "guess")),
        (",0,1\n0,1,1\n1,0,1\n", ("0", "1")),
        ("Model,large\ny,p\n1,1\n0,1\n", ("y", "p")),
        ("Model,large\n\ny,p\na,a\nb,a\n", ("y", "p")),
        ("Results,\ny,p\na,a\nb,a\n", ("y", "p")),
    ],
)
def test_headers_and_titles_that_are_no_rows(write, content, names):
    assert sm.evaluate(write(content), sm.ConfusionMatrix(), y_true=names[0], y_pred=names[1]).accuracy() == 0.5


def test_one_column_with_commas(write):
    with pytest.raises(sm.InputError, match="decimal commas or two columns"):
        sm.evaluate(write("0,5\n0,25\n"), sm.Mean(), y_true=0, header=False)
    assert sm.evaluate(write("0.5\n0.25\n"), sm.Mean(), y_true=0, header=False).mean() == 0.375
