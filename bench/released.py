"""This tree against version 0.2.2, each in a process of its own. It needs the repository's history."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import streammetrics as sm

from .cells import rows, template
from .harness import Row, median_time

COMMIT, ROOT = "807671f", Path(__file__).parents[1]
TARGETS = {"`compare` of three metrics, from 100,000 rows, with 1,024 buckets against 32": 1}


def works():
    truth, scores, by = rows(20_000)
    groups, other = (template().update(truth, own, by=by) for own in (scores, scores**2))
    saved = groups.to_bytes()
    yield "`to_frame` of 20,000 groups", groups.to_frame
    yield "`+` of 20,000 groups", lambda: (groups + other)[7].count
    yield "`to_bytes` of 20,000 groups", groups.to_bytes
    yield "`from_bytes` of 20,000 groups", lambda: sm.from_bytes(saved)

    units, jackknife = (
        np.arange(100_000),
        sm.Jackknife(sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.LogLoss(), sm.Curves())),
    )
    models = [own[: len(units)] for own in (scores, scores**1.1)]
    yield (
        next(iter(TARGETS)),
        lambda: sm.compare(*(jackknife.empty().update(truth[: len(units)], own, unit=units) for own in models)),
    )


def timed(tree):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tree), str(ROOT)])}
    return json.loads(subprocess.check_output([sys.executable, "-P", "-m", __name__], env=environment))


def run():
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.check_output(["git", "archive", COMMIT, "streammetrics"], cwd=ROOT)
        subprocess.run(["tar", "-xC", old], input=archive, check=True)
        theirs, ours = timed(old), timed(ROOT)
    for work, seconds in ours.items():
        yield Row(work, seconds, "version 0.2.2", theirs[work], TARGETS.get(work, 30))


if __name__ == "__main__":
    print(json.dumps({name: median_time(work)[0] for name, work in works()}))
