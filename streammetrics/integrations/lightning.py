"""A Lightning callback that updates, syncs, logs and resets an accumulator each epoch."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..compose.templates import checked_template
from ..core.accumulator import Accumulator
from ..errors import InputError, MergeError, require
from ..internal import spec_of
from ._logged_names import DEFAULT_NAME, ChosenKeys, LoggedNames
from ._training import warn, without_waiting

__all__ = ["MetricsCallback"]

Callback: Any = require("lightning.pytorch", "lightning").Callback

from ._padded_samplers import PaddedLoader, padded_loaders  # noqa: E402
from .torch import Checkpoint, _in_process_group, sync, torch  # noqa: E402

_STEPS = {"train": "training_step", "val": "validation_step", "test": "test_step"}


class MetricsCallback(Callback):  # type: ignore[misc]
    """Logs the metrics of `template` over all ranks as `val_accuracy` and so on, at the end of each epoch.

    The step of each of `stages` ("train", "val", "test") returns a dict that holds the arguments of `update`, or
    None to skip its batch. `results` has each stage's last synced accumulator.

    `keys` and `per_class` are those of `compute()`, and a dict of keys renames them. A logged name is `prefix`
    followed by the pattern `name`. `on_step` also logs the training batches that the Trainer logs, as
    `train_accuracy_step`. `prog_bar` is True, or the keys to show.
    """

    def __init__(
        self,
        template: Accumulator,
        stages: str | Sequence[str] = ("val", "test"),
        *,
        prefix: str = "",
        name: str = DEFAULT_NAME,
        keys: ChosenKeys | None = None,
        per_class: bool | Mapping[Any, Any] | Sequence[Any] = False,
        on_step: bool = False,
        prog_bar: bool | Iterable[str] = False,
    ) -> None:
        self._template = checked_template(template).empty()
        self._stages = [stages] if isinstance(stages, str) else list(stages)
        if not self._stages or not set(self._stages) <= _STEPS.keys():
            raise InputError(f"is {stages!r}, but takes one or more of 'train', 'val' and 'test'.", "stages")
        if on_step and "train" not in self._stages:
            raise InputError("logs training batches. Add 'train' to stages=.", "on_step")
        self._names = LoggedNames(self._template, self._stages, prefix, name, keys, per_class, prog_bar)
        self._identity = prefix + "+".join(sorted(self._stages)) + ("" if name == DEFAULT_NAME else f"/{name}")
        self._options = without_waiting(self._template)
        self._one_batch = self._template.empty() if on_step else None
        self._running: dict[str, list[Accumulator]] = {}  # this rank's rows, by stage and data loader
        self._padded: dict[tuple[str, int], PaddedLoader] = {}  # by stage and data loader
        self._lacks_batches = False  # whether this training epoch was resumed without its earlier rows
        self._skipping: set[str] = set()  # stages in which a step of this epoch returned None
        self._logged: dict[str, set[str]] = {}  # the names of each stage's last values
        self.results: dict[str, Any] = {}

    def _start(self, stage: str, loaders: int) -> None:
        if stage in self._stages:
            self._running[stage] = [self._template.empty() for _ in range(loaders)]
            self._skipping.discard(stage)

    def _start_evaluation(self, stage: str, loaders: Any, batches: Sequence[int]) -> None:
        self._start(stage, len(batches))
        self._padded = {place: padded for place, padded in self._padded.items() if place[0] != stage}
        if stage in self._stages:
            self._padded |= {(stage, at): padded for at, padded in enumerate(padded_loaders(loaders)) if padded}

    def _arguments(self, stage: str, outputs: Any) -> dict[str, Any]:
        """Return the arguments of `update` among a step's outputs. There are none if the batch is not to be counted."""
        if stage not in self._running:
            return {}
        if outputs is None or (isinstance(outputs, Mapping) and not outputs):  # in training, None arrives as {}
            self._skipping.add(stage)
            return {}
        if not isinstance(outputs, Mapping) or not self._needed() <= outputs.keys():
            raise InputError(self._what_to_return(stage))
        return {name: outputs[name] for name in outputs.keys() & {*spec_of(self._template).arguments, "sample_weight"}}

    def _needed(self) -> frozenset[str]:
        return spec_of(self._template).arguments - {"group_sizes"}

    def _what_to_return(self, stage: str) -> str:
        return (
            f"{_STEPS[stage]}() must return a dict with {', '.join(sorted(self._needed()))}. "
            f"Add them, or leave {stage!r} out of stages=."
        )

    def _update(self, stage: str, outputs: Any, loader: int = 0, batch_idx: int = 0) -> None:
        arguments = self._arguments(stage, outputs)
        if arguments and (padded := self._padded.get((stage, loader))):
            arguments = padded.without_repeats(arguments, batch_idx)
        if arguments:
            self._running[stage][loader].update(**arguments, **self._options)

    def _synced(self, stage: str, trainer: Any) -> dict[str, tuple[str, float]]:
        """Renew `results`, and give the key and the value for each name to log."""
        totals, found = [sync(accumulator) for accumulator in self._running[stage]], {}
        if stage == "train" and self._lacks_batches:
            totals = []  # values of a part of the epoch would pass for the whole's
        for old in [label for label in self.results if label.partition("/")[0] == stage]:
            del self.results[old]
        for loader, total in enumerate(totals):
            suffix = f"/dataloader_idx_{loader}" if len(totals) > 1 else ""
            self.results[stage + suffix] = total
            for key, value in self._names.values(total).items():
                found[self._names.name(stage, key) + suffix] = key, value
        # Lightning keeps a name's last value for ever, even that of a group which has no rows any more.
        for table in (trainer.callback_metrics, trainer.logged_metrics, trainer.progress_bar_metrics):
            for name in self._logged.get(stage, set()) - found.keys():
                table.pop(name, None)
        self._logged[stage] = set(found)
        return found

    def _log(self, stage: str, trainer: Any, module: Any) -> None:
        if stage not in self._running:
            return
        # Lightning warns unless it syncs too. The ranks agree, and a maximum keeps their bits.
        options = {"sync_dist": True, "reduce_fx": "max", "add_dataloader_idx": False}
        for name, (key, value) in self._synced(stage, trainer).items():
            module.log(name, value, prog_bar=self._names.is_shown(key), **options)
        totals = [total for label, total in self.results.items() if label.partition("/")[0] == stage]
        if stage in self._skipping and totals and not any(total.count for total in totals):
            warn(f"The {stage} metrics have no rows, as steps returned None. {self._what_to_return(stage)}")

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._running, self._lacks_batches = {}, False
        if trainer.world_size > 1 and not _in_process_group():
            raise InputError("MetricsCallback merges ranks through torch.distributed. Use a strategy that has it.")

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        # Resumed in mid-validation, Lightning reads the loader from its start, yet stops as many batches early
        # as it had done. With that count at 0, it validates on every row.
        if "val" in self._stages:
            trainer.fit_loop.epoch_loop.val_loop.batch_progress.reset_on_run()

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        # Not at the epoch's hooks: after a resume, Lightning may skip its start or repeat its end.
        if batch_idx == 0:
            self._start("train", 1)
            self._lacks_batches = False
        elif "train" in self._stages and "train" not in self._running:
            warn("The checkpoint has no state for the training metrics, so they are logged from the next epoch on.")
            self._start("train", 1)
            self._lacks_batches = True

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, *_: Any) -> None:
        # A value on the host means a wait for the device, so it is read only where Lightning would log it.
        if self._one_batch is None or not (trainer._logger_connector.should_update_logs or trainer.fast_dev_run):
            self._update("train", outputs)
        elif arguments := self._arguments("train", outputs):
            self._running["train"][0].merge(self._one_batch.reset().update(**arguments))
            for key, value in self._one_batch.compute(keys=self._names.step_keys).items():
                name = f"{self._names.name('train', key)}_step"
                pl_module.log(name, value, on_step=True, on_epoch=False, prog_bar=self._names.is_shown(key))

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._log("train", trainer, pl_module)

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        if not trainer.sanity_checking:
            self._start_evaluation("val", trainer.val_dataloaders, trainer.num_val_batches)

    def on_validation_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._update("val", outputs, dataloader_idx, batch_idx)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if trainer.sanity_checking:
            return
        # Validation comes before the training epoch's end, so its hooks would see the epoch before.
        if "train" in self._running and trainer.state.fn == "fit":
            for name, (_, value) in self._synced("train", trainer).items():
                trainer.callback_metrics[name] = torch.tensor(value)
        self._log("val", trainer, pl_module)

    def on_test_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._start_evaluation("test", trainer.test_dataloaders, trainer.num_test_batches)

    def on_test_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._update("test", outputs, dataloader_idx, batch_idx)

    def on_test_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._log("test", trainer, pl_module)

    @property
    def state_key(self) -> str:
        return f"streammetrics/{self._identity}"

    def state_dict(self) -> dict[str, Any]:
        """Defined so that Lightning refuses two callbacks of one name. Saving needs the trainer: see below."""
        return {}

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        # After an exception the other ranks may never come, and waiting would cost the whole checkpoint.
        if "train" not in self._running or self._lacks_batches or (trainer.interrupted and trainer.world_size > 1):
            return
        try:
            checkpoint["callbacks"][self.state_key] = Checkpoint(self._running["train"][0]).state_dict()
        except InputError as error:  # of an earlier batch
            if not trainer.interrupted:
                raise
            warn(f"The checkpoint is saved without the training metrics. {error}")

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if saved := checkpoint["callbacks"].get(self.state_key):
            with suppress(MergeError):  # other metrics than before are no reason to refuse a model
                Checkpoint(resumed := self._template.empty()).load_state_dict(saved)
                self._running["train"] = [resumed]
