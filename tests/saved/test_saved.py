"""States that released versions saved. Every later version must open them: never rewrite or remove one.

`python -m tests.saved.test_saved` saves the types that have no file in the current format's folder yet.
"""

import json
import pickle
from pathlib import Path

import pytest

import streammetrics as sm
from streammetrics.state.format import VERSION
from tests.core.subjects import SUBJECTS, draw

HERE = Path(__file__).parent
FILES = sorted(HERE.glob("version_*/*.sm"))


def subject_of(path):
    return path.stem.replace("_", " ")


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_it_opens_whole_and_goes_on(path):
    saved, expected = sm.load(path), json.loads(path.with_suffix(".json").read_text())
    assert [saved.count, saved.omitted] == expected["rows"]
    assert saved.compute() == pytest.approx(expected["values"], rel=1e-14, nan_ok=True)
    template, more = SUBJECTS[subject_of(path)][0], draw(subject_of(path), 2, 10)
    assert saved + template.empty().update(**more) == saved.copy().update(**more) != saved
    if path.parent.name == f"version_{VERSION}":
        assert saved.to_bytes() == path.read_bytes()


def test_every_type_has_a_file():
    kinds = {kind for kind in vars(sm).values() if isinstance(kind, type) and issubclass(kind, sm.Accumulator)}
    assert kinds - {type(sm.load(path)) for path in FILES if path.parent.name == f"version_{VERSION}"} == {
        sm.Accumulator
    }


def test_pickles_open():
    groups, rolling = pickle.loads((HERE / "version_1" / "objects.pickle").read_bytes())
    assert groups.compute() == {"mean": 3.0, "a/mean": 1.5, "b/mean": 6.0}
    assert rolling.update(10).compute() == {"mean": 5.0}


if __name__ == "__main__":
    (folder := HERE / f"version_{VERSION}").mkdir(exist_ok=True)
    for name, (template, _) in SUBJECTS.items():
        if not (path := folder / f"{name.replace(' ', '_')}.sm").exists():
            state = template.empty().update(**draw(name, 0, 12)).update(**draw(name, 1, 6, weighted=True))
            state.save(path)
            expected = {"rows": [state.count, state.omitted], "values": state.compute()}
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
