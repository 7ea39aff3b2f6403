"""A `compute_metrics` for the Transformers `Trainer` that takes one batch at a time."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..compose.templates import checked_template
from ..core.accumulator import Accumulator
from ..errors import InputError, require
from ..internal import spec_of
from ._trainer_outputs import batches, examples_before_repeats, running_trainer
from ._trainer_padding import PaddingCheck
from ._training import samplers_of, sliced, without_waiting

__all__ = ["ComputeMetrics"]


class ComputeMetrics:
    """Give it to `Trainer(compute_metrics=...)`, with `batch_eval_metrics=True` in the training arguments.

    `shift=True` is for causal language models, whose logits at one position predict the label at the next.
    `by` feeds a `GroupBy` and `unit` a `Jackknife`. Each is a column with a value for each example of the evaluation
    dataset, or a function that gives those of an `EvalPrediction`. `keys` and `per_class` are those of `compute()`.
    `padded=False` says that a regression target of -100 is a real amount. `result` is the accumulator of the last
    finished evaluation.
    """

    def __init__(
        self,
        template: Accumulator,
        *,
        shift: bool,
        by: Any = None,
        unit: Any = None,
        keys: Iterable[str] | None = None,
        per_class: bool | Mapping[Any, Any] | Sequence[Any] = False,
        padded: bool = True,
    ) -> None:
        if not isinstance(shift, bool):
            raise InputError(f"is {shift!r}, but must be True for a causal model, or else False.", "shift")
        self._shift, self._running = shift, checked_template(template).empty()
        self._columns = _checked_columns(template, by=by, unit=unit)
        self._keys, self._per_class = [keys] if isinstance(keys, str) else keys and list(keys), per_class
        template.compute(keys=[key for key in self._keys or () if "/" not in key])  # a slip should not cost a pass
        self._options = without_waiting(template)
        self._padded = padded
        self._loaders: list[Any] = []
        self.result: Any = None
        self.reset()

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, float]:
        # Accelerate lists a loader each time that it starts, so the rows of an interrupted evaluation can be told.
        loaders = require("accelerate.state", "transformers").GradientState().dataloader_references
        if loaders != self._loaders:
            self._loaders = loaders
            self.reset()
        trainer = running_trainer() if compute_result else None
        loader = loaders[-1] if trainer is None else trainer.callback_handler.eval_dataloader
        try:
            self._add(prediction, trainer, examples_before_repeats(loader))
            if not compute_result:
                return {}
            self._padding.settle()
            self._check_columns(loader)
            values = self._running.compute(keys=self._keys, per_class=self._per_class)
        except InputError:
            padding = self._padding
            if compute_result:
                self.reset()
            padding.settle()  # the likelier cause
            raise
        self.result = self._running
        self.reset()
        return values

    def reset(self) -> None:
        """Forget the rows of an unfinished evaluation."""
        self._running, self._examples = self._running.empty(), 0
        self._padding = PaddingCheck(self._running, self._padded)

    def _add(self, prediction: Any, trainer: Any, real_examples: int | None) -> None:
        # The Trainer has gathered the batch from all ranks already: to sync would count it again.
        pairs = list(batches(prediction.label_ids, prediction.predictions, trainer))
        size, done = sum(len(labels) for labels, _ in pairs), 0
        kept = size if real_examples is None else min(size, real_examples - self._examples)
        if size and not kept:
            raise InputError(f"The dataset has more examples than the {real_examples:,} that its __len__ gives.")
        columns = {name: self._column(name, prediction, size, kept) for name in self._columns}
        for labels, logits in pairs:
            if done + len(labels) > kept:
                labels, logits = labels[: kept - done], logits[: kept - done]
            self._padding.add(labels, logits)
            own = {name: sliced(column, done, done + len(labels)) for name, column in columns.items()}
            truth, scores = self._aligned(labels, logits)
            self._running.update(truth, scores, **own | self._options)
            if (done := done + len(labels)) == kept:
                break
        self._examples += kept

    def _column(self, name: str, prediction: Any, size: int, kept: int) -> Any:
        """Return the values of at least the first `kept` of the `size` examples in `prediction`."""
        if callable(given := self._columns[name]):
            if (found := _length(column := given(prediction), name)) != size:
                raise InputError(
                    f"gave {found:,} values for {size:,} examples. On several ranks, `inputs` holds only one rank's: "
                    "give a column for the whole dataset instead.",
                    name,
                )
            return column
        if (length := _length(given, name)) < self._examples + kept:
            raise InputError(f"has {length:,} values, but the evaluation has more examples. Give one for each.", name)
        return sliced(given, self._examples, self._examples + kept)

    def _check_columns(self, loader: Any) -> None:
        for name, given in self._columns.items():
            if callable(given):
                continue
            if (length := _length(given, name)) != self._examples:
                problem = f"has {length:,} values, but {self._examples:,} examples were evaluated. Give one for each."
                raise InputError(problem, name)
            if not _keeps_order(loader):
                raise InputError(
                    "is in the dataset's order, which the Trainer's sampler changes. Give a function.", name
                )

    def _aligned(self, labels: Any, logits: Any) -> tuple[Any, Any]:
        if not self._shift:
            return labels, logits
        if labels.ndim != 2 or logits.shape[:2] != labels.shape:
            raise InputError(
                f"shift=True needs a label for each token, but the labels have shape {tuple(labels.shape)} "
                f"and the logits {tuple(logits.shape)}. Pass shift=False unless the model is causal."
            )
        return labels[:, 1:], logits[:, :-1]


def _checked_columns(template: Accumulator, **columns: Any) -> dict[str, Any]:
    for name, column in columns.items():
        if column is None and name in spec_of(template).arguments:
            raise InputError(f"The template needs {name}=. Give a value for each example of the evaluation dataset.")
        if column is not None and name not in spec_of(template).arguments:
            raise InputError(f"needs a {'GroupBy' if name == 'by' else 'Jackknife'} in the template.", name)
        if column is not None and not callable(column):
            _length(column, name)
    return {name: column for name, column in columns.items() if column is not None}


def _length(column: Any, name: str) -> int:
    """Return the length of one column, or of a tuple or dict of them."""
    parts = column.values() if isinstance(column, Mapping) else column if isinstance(column, tuple) else [column]
    lengths = {len(part) if hasattr(part, "__len__") and not isinstance(part, str | bytes) else None for part in parts}
    if len(lengths) != 1 or (length := lengths.pop()) is None:
        raise InputError('takes a value for each example, such as dataset["language"], or a function.', name)
    return length


def _keeps_order(loader: Any) -> bool:
    data = require("torch.utils.data", "transformers")
    if isinstance(getattr(loader, "dataset", None), data.IterableDataset):
        return True
    return all(isinstance(sampler, data.SequentialSampler | data.BatchSampler) for sampler in samplers_of(loader))
