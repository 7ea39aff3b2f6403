"""`python -m tests.gpu.compile_kernels 80 90` compiles the kernels for those NVIDIA architectures, with no GPU.

Real updates choose the arguments, so Triton specialises them as it would on a device. Each line of the output has a
kernel's name, the architecture, the size of its code, and whether it loads 16 bytes at a time.
"""

import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

import streammetrics as sm
from streammetrics.gpu import device, fused, launch


def updates():
    def labels(*shape):
        return torch.zeros(shape, dtype=torch.int64)

    def everything(**settings):
        return sm.Collection(sm.LogLoss(), sm.Calibration(), sm.Ranking(), **settings)

    tokens = torch.zeros(2, 3, 50257, dtype=torch.bfloat16)[:, :-1]
    yield everything(from_logits=True, ignore=-100), labels(2, 2), tokens
    yield everything(), labels(1).int(), torch.zeros(1, 100, dtype=torch.float16)
    three = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(), from_logits=True, nan_policy="omit")
    yield three, labels(1 << 15), torch.zeros(1 << 15, 10)
    yield sm.ConfusionMatrix(class_axis=1, ignore=255), labels(2, 128, 128).byte(), torch.zeros(2, 19, 128, 128)
    yield sm.Multilabel(threshold=0.5, from_logits=True, ignore=-1), labels(64, 1000), torch.zeros(64, 1000).half()
    yield sm.Multilabel(threshold=[0.5] * 3), labels(1, 3).float(), torch.zeros(1, 3).bfloat16()
    yield sm.Multilabel(threshold=0.5), labels(2, 670_091).bool(), torch.zeros(2, 670_091)
    yield sm.Multilabel(), labels(5, 1).bool(), labels(5, 1).bool()
    yield sm.Ranking(gain="exponential", from_logits=True), labels(2, 20_000), torch.zeros(2, 20_000).bfloat16()
    yield sm.Ranking(1, min_relevance=0.5), labels(1, 9).bool(), torch.zeros(1, 9)


def main(architectures):
    def compiled(name, programs, warps, *arguments):
        for architecture in architectures:
            driver.get_current_device = lambda architecture=architecture: architecture
            driver.get_current_target = lambda architecture=architecture: GPUTarget("cuda", architecture, 32)
            kernel = getattr(fused, name).warmup(*arguments, grid=(programs,), num_warps=warps, **launch.OPTIONS)
            print(name, f"sm_{architecture}", len(kernel.asm["cubin"]), "ld.global.v4" in kernel.asm["ptx"])
        return True

    driver = SimpleNamespace(get_current_stream=lambda _: 0)
    triton.runtime.driver.set_active(driver)
    launch.launched, launch.runs_triton, device.is_remote = compiled, lambda _: True, torch.is_tensor
    for metrics, truth, scores in updates():
        metrics.update(truth, scores, non_blocking=True)  # and never read, since nothing ran


if __name__ == "__main__":
    main([*map(int, sys.argv[1:])])
