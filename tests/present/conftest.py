import numpy as np
import pytest

import streammetrics as sm

ODD_LABELS = ["<b>x</b>", "[red]", "$x^$", "_x", "a\nb\x1b[31m", "</td><script>document.title='ran'</script>"]
AS_SHOWN = [*ODD_LABELS[:4], r"a\nb\x1b[31m", ODD_LABELS[5]]


@pytest.fixture
def pyplot():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    yield pyplot
    pyplot.close("all")


@pytest.fixture(scope="package")
def odd():
    """Groups of collections, in which every class and group has a label that means something to some format."""
    rng = np.random.default_rng(0)
    members = sm.Collection(sm.ConfusionMatrix(), sm.Curves(one_vs_rest=True), classes=ODD_LABELS)
    return sm.GroupBy(members).update(ODD_LABELS * 10, rng.random((60, 6)), by=rng.choice(ODD_LABELS, 60))
