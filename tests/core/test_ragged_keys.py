"""Sequences of different lengths may have a key for each element."""

import pytest

import streammetrics as sm


def test_a_key_for_each_element():
    template, values = sm.GroupBy(sm.Mean()), [[1, 2], [], [4]]
    expected = template.empty().update([1, 2, 4], by=(["x", "y", "x"], [7, 7, 9]))
    assert template.empty().update(values, by=([["x", "y"], [], ["x"]], [7, 8, 9])) == expected
    for rows in (values, [1, 2, 4]):
        with pytest.raises(sm.InputError, match="by has rows of different lengths"):
            template.update(rows, by=[["x"], [], ["x", "y"]])
