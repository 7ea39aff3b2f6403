"""The shapes in which the Transformers `Trainer` hands over labels and logits, and the rows that it adds."""

import traceback
from collections.abc import Iterator, Sized
from typing import Any

from ..errors import InputError, require


def running_trainer() -> Any:
    """The Trainer tells `compute_metrics` nothing of itself, and by the end its loader is no longer the active one."""
    frames = (frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "evaluation_loop")
    callers = (frame.f_locals.get("self") for frame in frames)
    return next((caller for caller in callers if hasattr(caller, "callback_handler")), None)


def batches(labels: Any, logits: Any, trainer: Any = None) -> Iterator[tuple[Any, Any]]:
    """Pairs of arrays, in order. Lists come of `eval_do_concat_batches=False` and `eval_use_gather_object=True`."""
    several = isinstance(labels, tuple) or (isinstance(labels, list) and not isinstance(logits, list))
    if several or (isinstance(labels, list) and trainer is not None and len(trainer.label_names) > 1):
        raise InputError("The model has several labels. Name one in TrainingArguments(label_names=).")
    if not isinstance(labels, list):
        yield labels, _first_output(logits)
    elif trainer is not None and trainer.args.eval_do_concat_batches and not trainer.args.batch_eval_metrics:
        if _length(trainer.callback_handler.eval_dataloader) != 1:
            raise InputError(
                "With eval_use_gather_object=True the Trainer joins rows of different batches end to end. "
                "Pass batch_eval_metrics=True or eval_do_concat_batches=False as well."
            )
        yield from _gathered(labels, logits)
    elif all(hasattr(row, "detach") for row in labels):  # batches that were kept have become NumPy arrays
        yield from _gathered(labels, logits)
    elif len(labels) != len(logits):
        raise InputError(f"There are {len(labels):,} batches of labels, but {len(logits):,} of predictions.")
    else:
        for own, scores in zip(labels, logits, strict=True):
            yield from _gathered(own, scores) if isinstance(own, list) else batches(own, scores)


def _first_output(logits: Any) -> Any:
    return logits[0] if isinstance(logits, tuple) else logits  # hidden states and the like follow the logits


def _gathered(labels: list[Any], logits: Any) -> Iterator[tuple[Any, Any]]:
    """Gathering objects gives a list of rows. For a model with several outputs it gives each rank's outputs in turn."""
    if not labels:
        return
    first = logits[0]
    alike = [item for item in logits if _kind(item) == _kind(first)]
    if len(alike) == len(logits) == len(labels) and first.ndim <= labels[0].ndim + 1:
        rows = logits
    else:
        rows = [row for output in alike for row in output]
        if len(rows) < len(labels) or len(alike) > require("accelerate", "transformers").PartialState().num_processes:
            raise InputError(
                "With eval_use_gather_object=True the Trainer mixes up this model's outputs. "
                "Give it preprocess_logits_for_metrics=lambda outputs, labels: outputs[0]."
            )
    for own, scores in zip(labels, rows, strict=False):  # rows beyond the labels only even out the ranks
        yield own[None], scores[None]


def _kind(output: Any) -> Any:
    return (output.dtype, output.ndim, tuple(output.shape[2:])[-1:]) if hasattr(output, "dtype") else None


def _length(items: Any) -> int | None:
    try:
        return len(items) if isinstance(items, Sized) else None
    except TypeError:  # a wrapper of something that has none
        return None


def examples_before_repeats(loader: Any) -> int | None:
    """Return how many examples are real, where Accelerate fills an iterable dataset's last batch with its first."""
    shard = getattr(loader, "dataset", None)
    if not isinstance(shard, require("accelerate.data_loader", "transformers").IterableDatasetShard) or shard.drop_last:
        return None
    if (examples := _length(shard.dataset)) is None:
        raise InputError(
            "With dispatch_batches=False, the first examples of an iterable dataset fill up its last batch, and would "
            "count twice. Give the dataset a __len__, or leave dispatch_batches at its default."
        )
    return examples
