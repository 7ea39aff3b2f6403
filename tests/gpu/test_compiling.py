"""The kernels compile for real cards, and torch stands in where they do not."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import streammetrics as sm
from streammetrics.gpu import launch

torch = pytest.importorskip("torch")


def test_the_kernels_compile_for_ampere_and_hopper(tmp_path):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.gpu.compile_kernels", "80", "90"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    built = Counter(tuple(line.split()[:2]) for line in run.stdout.splitlines())
    variants = {"scan": 4, "count": 2, "count_labels": 5, "describe_top_documents": 2}
    assert built == {(name, card): times for name, times in variants.items() for card in ("sm_80", "sm_90")}
    assert run.stdout.splitlines()[0].endswith("True")  # rows of 50,257 scores, which start at odd addresses


def test_torch_takes_over_with_one_warning_where_triton_fails(quick_gpu, monkeypatch):
    def no_compiler():
        raise RuntimeError("Failed to find C compiler.")

    truth, scores = torch.tensor([0, 2]), torch.tensor([[0.5, 0.25, 0.25]] * 2)
    with monkeypatch.context() as patch:
        patch.setattr(launch, "_failed", set())
        patch.setattr(launch, "_kernels", no_compiler)
        patch.setattr(launch, "runs_triton", lambda tensor: True)
        with pytest.warns(RuntimeWarning, match="Failed to find C compiler") as warned:
            results = [quick_gpu.update(sm.TopK(1), truth, scores).accuracy() for _ in range(2)]
    assert (results, len(warned)) == ([0.5, 0.5], 1)
