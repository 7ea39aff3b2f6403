"""A Lightning callback that updates, syncs, logs and resets an accumulator each epoch."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..compose.templates import checked_template
from ..core.accumulator import Accumulator
from ..errors import InputError, MergeError, require

__all__ = ["MetricsCallback"]

Callback: Any = require("lightning.pytorch", "lightning").Callback

from .torch import DistributedSampler, EvalSampler, _in_process_group, sync  # noqa: E402

_STEPS = {"train": "training_step", "val": "validation_step", "test": "test_step"}


class MetricsCallback(Callback):  # type: ignore[misc]
    """Logs the metrics of `template` over all ranks as `val_accuracy` and so on, at the end of each epoch.

    The step of each of `stages` ("train", "val", "test") returns a dict that holds the arguments of `update`.
    `results` has each stage's last synced accumulator. `prefix` goes before every logged name.
    """

    def __init__(
        self, template: Accumulator, stages: str | Sequence[str] = ("val", "test"), *, prefix: str = ""
    ) -> None:
        self._template, self._prefix = checked_template(template).empty(), prefix
        self._stages = [stages] if isinstance(stages, str) else list(stages)
        if not self._stages or not set(self._stages) <= _STEPS.keys():
            raise InputError(f"is {stages!r}, but takes one or more of 'train', 'val' and 'test'.", "stages")
        self._running: dict[str, list[Accumulator]] = {}  # this rank's rows, by stage and data loader
        self.results: dict[str, Any] = {}

    def _start(self, stage: str, loaders: int) -> None:
        if stage in self._stages:
            self._running[stage] = [self._template.empty() for _ in range(loaders)]

    def _start_evaluation(self, stage: str, loaders: Any, batches: Sequence[int]) -> None:
        self._start(stage, len(batches))
        if stage in self._stages and _pads(loaders):
            warnings.warn(
                f"DistributedSampler repeats rows to even out the ranks, so the {stage} metrics count some twice. "
                "Give the DataLoader sampler=streammetrics.integrations.torch.EvalSampler(dataset).",
                stacklevel=1,
            )

    def _update(self, stage: str, outputs: Any, loader: int) -> None:
        if stage not in self._running:
            return
        needed = self._template._spec.arguments - {"group_sizes"}
        if not isinstance(outputs, Mapping) or not needed <= outputs.keys():
            raise InputError(
                f"{_STEPS[stage]}() must return a dict with {', '.join(sorted(needed))}. "
                f"Add them, or leave {stage!r} out of stages=."
            )
        taken = outputs.keys() & {*self._template._spec.arguments, "sample_weight"}
        self._running[stage][loader].update(**{name: outputs[name] for name in taken})

    def _log(self, stage: str, module: Any) -> None:
        running = self._running.get(stage, [])
        for loader, accumulator in enumerate(running):
            suffix = f"/dataloader_idx_{loader}" if len(running) > 1 else ""
            total = self.results[stage + suffix] = sync(accumulator)
            for name, value in total.compute(prefix=f"{self._prefix}{stage}_").items():
                # Lightning warns unless it syncs too. The ranks agree, and a maximum keeps their bits.
                module.log(name + suffix, value, sync_dist=True, reduce_fx="max", add_dataloader_idx=False)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._running = {}
        if trainer.world_size > 1 and not _in_process_group():
            raise InputError("MetricsCallback merges ranks through torch.distributed. Use a strategy that has it.")

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        # Not at the epoch's hooks: after a resume, Lightning may skip its start or repeat its end.
        if batch_idx == 0:
            self._start("train", 1)
        elif "train" in self._stages and "train" not in self._running:
            warnings.warn(
                "The checkpoint has no state for these metrics, so this epoch's cover only the batches from here on.",
                stacklevel=1,
            )
            self._start("train", 1)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, *_: Any) -> None:
        if not isinstance(outputs, Mapping) or outputs:  # a step that returned None skipped its batch
            self._update("train", outputs, 0)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._log("train", pl_module)

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        if not trainer.sanity_checking:
            self._start_evaluation("val", trainer.val_dataloaders, trainer.num_val_batches)

    def on_validation_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._update("val", outputs, dataloader_idx)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._log("val", pl_module)

    def on_test_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._start_evaluation("test", trainer.test_dataloaders, trainer.num_test_batches)

    def on_test_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._update("test", outputs, dataloader_idx)

    def on_test_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._log("test", pl_module)

    @property
    def state_key(self) -> str:
        return f"streammetrics/{self._prefix}{'+'.join(sorted(self._stages))}"

    def state_dict(self) -> dict[str, Any]:
        """Defined so that Lightning refuses two callbacks of one name. Saving needs the trainer: see below."""
        return {}

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        # After an exception the other ranks may never come, and waiting would cost the whole checkpoint.
        if "train" in self._running and not (trainer.interrupted and trainer.world_size > 1):
            checkpoint["callbacks"][self.state_key] = sync(self._running["train"][0]).state_dict()

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if saved := checkpoint["callbacks"].get(self.state_key):
            with suppress(MergeError):  # other metrics than before are no reason to refuse a model
                total = self._template.empty().load_state_dict(saved)
                # It holds the rows of all ranks, so just one takes it.
                self._running["train"] = [total if trainer.is_global_zero else total.empty()]


def _pads(loaders: Any) -> bool:
    if isinstance(loaders, Mapping | list | tuple):
        return any(map(_pads, loaders.values() if isinstance(loaders, Mapping) else loaders))
    sampler = getattr(loaders, "sampler", None)
    if isinstance(sampler, EvalSampler) or not isinstance(sampler, DistributedSampler):
        return False
    return bool(sampler.total_size > len(sampler.dataset))
