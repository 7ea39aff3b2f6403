import runpy
from pathlib import Path

import pytest


def test_a_model_trains_with_the_metrics_on_and_they_agree_with_its_loss(quick_gpu, monkeypatch, capsys):
    pytest.importorskip("sklearn")
    monkeypatch.setattr("streammetrics.gpu.device.is_remote", quick_gpu.torch.is_tensor)
    monkeypatch.setattr("torch.cuda.is_available", lambda: quick_gpu.name == "cuda")
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "train_on_gpu.py"))
    assert float(capsys.readouterr().out.split()[-1]) > 0.9
    assert quick_gpu.transfers
