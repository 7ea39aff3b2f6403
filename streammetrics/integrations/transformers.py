"""A `compute_metrics` for the Transformers `Trainer` that takes one batch at a time."""

from typing import Any

from ..compose.templates import checked_template
from ..core.accumulator import Accumulator
from ..errors import InputError, require

__all__ = ["ComputeMetrics"]

_PADDING = -100


class ComputeMetrics:
    """Give it to `Trainer(compute_metrics=...)`, with `batch_eval_metrics=True` in the training arguments.

    `shift=True` is for causal language models, whose logits at one position predict the label at the next.
    `result` is the accumulator of the last finished evaluation.
    """

    def __init__(self, template: Accumulator, *, shift: bool) -> None:
        if not isinstance(shift, bool):
            raise InputError(f"is {shift!r}, but must be True for a causal model, or else False.", "shift")
        self._shift, self._running = shift, checked_template(template).empty()
        self._ignores = any(leaf.settings.get("ignore") is not None for leaf in template._spec.leaves)
        self._loader: Any = None
        self.result: Any = None

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, float]:
        # Each evaluation has a loader of its own, so rows left by one that was interrupted can be told.
        loader = require("accelerate.state", "transformers").GradientState().active_dataloader
        if loader is not self._loader:
            self._loader = loader
            self.reset()
        # The Trainer has gathered the batch from all ranks already: to sync would count it again.
        self._running.update(*self._aligned(prediction.label_ids, prediction.predictions))
        if not compute_result:
            return {}
        self.result, self._running = self._running, self._running.empty()
        return self.result.compute()  # type: ignore[no-any-return]

    def reset(self) -> None:
        """Forget the rows of an unfinished evaluation."""
        self._running.reset()

    def _aligned(self, labels: Any, logits: Any) -> tuple[Any, Any]:
        if isinstance(labels, tuple | list):
            raise InputError("The model has several labels. Name one in TrainingArguments(label_names=).")
        if isinstance(logits, tuple):  # hidden states and the like follow the logits
            logits = logits[0]
        if not self._ignores and "int" in str(labels.dtype) and (labels == _PADDING).any():
            raise InputError(f"The labels are padded with {_PADDING}. Give the accumulator ignore={_PADDING}.")
        if not self._shift:
            return labels, logits
        if labels.ndim != 2 or logits.shape[:2] != labels.shape:
            raise InputError(
                f"shift=True needs a label for each token, but the labels have shape {tuple(labels.shape)} "
                f"and the logits {tuple(logits.shape)}. Pass shift=False unless the model is causal."
            )
        return labels[:, 1:], logits[:, :-1]
