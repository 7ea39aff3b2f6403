"""Each test runs on CPU tensors that are declared remote, and on a GPU where there is one; by Triton and by torch."""

import contextlib
import os

import numpy as np
import pytest

from streammetrics.gpu import device, launch

# JAX reads this when it makes its first array.
os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_force_host_platform_device_count=4".strip()


class Device:
    """Moves tensors to a real or a pretended device, and notes the bytes of each transfer from it."""

    def __init__(self, torch, name, monkeypatch):
        self.torch, self.name, self.transfers, self._storages = torch, name, [], {}
        transfer = device.transfer
        monkeypatch.setattr(device, "transfer", lambda sent: self.transfers.append(sent.nbytes) or transfer(sent))
        if name == "cpu":
            monkeypatch.setattr(device, "is_remote", self._holds)

    def _holds(self, value):
        return isinstance(value, self.torch.Tensor) and self._key(value) in self._storages

    def _key(self, tensor):
        is_plain = type(tensor) is self.torch.Tensor and tensor.layout is self.torch.strided and not tensor.is_nested
        return tensor.untyped_storage()._cdata if is_plain else id(tensor)

    def adopt(self, tensor):
        """A tensor that was made on the device. Its views are there too."""
        self._storages[self._key(tensor)] = tensor
        return tensor

    def __call__(self, value):
        """A copy with the same strides."""
        if type(value) is tuple:
            return tuple(map(self, value))
        if type(value) is dict:
            return {name: self(part) for name, part in value.items()}
        if not isinstance(value, self.torch.Tensor):
            return value
        moved = self.torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=self.name)
        return self.adopt(moved.copy_(value))

    def update(self, template, *arguments, **keywords):
        """An empty copy, updated once from the device."""
        arguments, keywords = self(arguments), self(keywords)
        self.transfers.clear()
        with self.no_wait():  # but for the transfer, which waits on an event
            return template.empty().update(*arguments, **keywords)

    @contextlib.contextmanager
    def no_wait(self):
        """Whatever would wait for the device inside torch raises."""
        if self.name == "cuda":
            self.torch.cuda.set_sync_debug_mode("error")
            try:
                yield
            finally:
                self.torch.cuda.set_sync_debug_mode("default")
            return
        from torch.overrides import TorchFunctionMode

        reads = {"item", "tolist", "__bool__", "__int__", "__index__", "nonzero", "unique", "bincount", "masked_select"}

        class NoReads(TorchFunctionMode):
            def __torch_function__(self, function, types, args=(), kwargs=None):
                assert function.__name__ not in reads, f"{function.__name__} would wait for the device"
                return function(*args, **kwargs or {})

        with NoReads():
            yield


def _device(name, engine, monkeypatch):
    torch = pytest.importorskip("torch")
    if name == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if engine == "triton":
        interprets = pytest.importorskip("triton").knobs.runtime.interpret
        if name == "cpu" and not interprets:
            assert torch.cuda.is_available(), "set TRITON_INTERPRET=1, since torch sees no GPU"
            pytest.skip("the kernels run on the GPU instead")
    monkeypatch.setattr(launch, "runs_triton", lambda tensor: engine == "triton")
    monkeypatch.setattr(launch, "_failed", set())
    torch.manual_seed(0)
    # The interpreter's NumPy would warn of the infinities in masked lanes.
    with np.errstate(all="ignore") if engine == "triton" else contextlib.nullcontext():
        yield Device(torch, name, monkeypatch)
    assert not launch._failed, "a kernel failed, and torch stood in for it"


@pytest.fixture(params=["cpu-torch", "cpu-triton", "cuda-torch", "cuda-triton"])
def gpu(request, monkeypatch):
    yield from _device(*request.param.split("-"), monkeypatch)


@pytest.fixture(params=["cpu-torch", "cuda-triton"])
def quick_gpu(request, monkeypatch):
    """For tests that do not bear on the kernels, whose interpreter is slow."""
    yield from _device(*request.param.split("-"), monkeypatch)
