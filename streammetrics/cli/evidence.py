"""What a report needs of the rows that the saved state does not keep: slices, the worst rows, and baselines."""

from typing import Any

import numpy as np

import streammetrics as sm

from ..compose.tasks import leading_keys, metrics_of
from ..compose.templates import with_settings
from ..core.result import badness
from ..errors import InputError
from ..inputs.arrays.convert import to_lists
from ..inputs.settings import DEFAULTS, listed
from ..internal import result_for, results_of, spec_of
from .truth_sizes import size_keys

MOST_ROWS = 10


class Evidence:
    """Takes the same batches as the accumulator of `template`, which has no GroupBy or Window."""

    def __init__(self, template: Any, metric: str | None = None, id_name: str = "line") -> None:
        members = [member for _, member in metrics_of(template)]
        if isinstance(members[0], sm.ConfusionMatrix) and len(members) > 1:
            members[0] = _with_class_one_positive(members[0])
        self._member, self._metric, self.id_name = _owner(members, template, metric), metric, id_name
        self.has_units = isinstance(template, sm.Jackknife)
        self.searched: Any = sm.GroupBy(sm.Jackknife(self._member) if self.has_units else self._member)
        first = members[0]
        self.by_size: Any = sm.GroupBy(first) if isinstance(first, sm.Regression) else None
        self.shuffled: Any = first.empty() if isinstance(first, sm.Ranking) else None
        self.worst = _worst_rows(members)
        # WorstRows takes neither queries nor scores that are already per row, so each of those is scored alone.
        self._scores_alone = isinstance(first, sm.Ranking) or (
            isinstance(first, sm.Mean) and first.higher_is_better("mean") is not None
        )
        self._alone, self.with_nothing_relevant = self._member, 0
        if isinstance(first, sm.Ranking):  # a query with nothing to find is not the model's failure
            self._alone = sm.Ranking(**{**spec_of(first).leaves[0].settings, "no_relevant": "skip"})
        self.worst_alone: list[tuple[Any, Any]] = []

    def update(
        self,
        y_true: Any,
        y_pred: Any = None,
        sample_weight: Any = None,
        *,
        group_sizes: Any = None,
        unit: Any = None,
        ids: Any = None,
        find: dict[str, Any] | None = None,
    ) -> None:
        """Add a batch that the accumulator has accepted. `find` has the keys of each column to search."""
        rows: Any = (y_true,) if y_pred is None else (y_true, y_pred)
        more = {"sample_weight": sample_weight} | ({} if group_sizes is None else {"group_sizes": group_sizes})
        if find:
            self.searched.update(*rows, by=find, **more, **({"unit": unit} if self.has_units else {}))
        if self.by_size is not None:
            self.by_size.update(*rows, by=size_keys(np.asarray(y_true, float)), **more)
        if self.shuffled is not None and group_sizes is not None:
            # Ties count as the mean over their orders. A score that is not finite marks a document with no rank.
            scores = np.asarray(y_pred, float)
            self.shuffled.update(y_true, np.where(np.isfinite(scores), 0.0, scores), **more)
        if ids is not None and self.worst is not None:
            if find and not isinstance(self.worst, sm.GroupBy):
                self.worst = sm.GroupBy(self.worst)
            self.worst.update(*rows, ids=ids, **more, **({"by": find} if find else {}))
        elif ids is not None and self._scores_alone:
            each = sm.GroupBy(self._alone).update(*rows, by=np.arange(len(ids)), **more)
            self._keep_worst(each, ids)
            if self.shuffled is not None and sample_weight is None:  # a weight of 0 drops a query too
                self.with_nothing_relevant += len(ids) - each.count - each.omitted

    def _keep_worst(self, each: Any, ids: Any) -> None:
        key = self._metric or leading_keys(self._member)[0]
        names, better = to_lists(ids), result_for(self._member, key).better
        found = self.worst_alone + [(names[at], each[at].copy()) for at, _ in each.worst(key, MOST_ROWS)]
        found.sort(key=lambda pair: -badness(result_for(pair[1], key).value(), better))
        self.worst_alone = found[:MOST_ROWS]


def _with_class_one_positive(matrix: Any) -> Any:
    """The command reports the recall of class 1 for two columns of scores, so that key must be there to search."""
    settings = spec_of(matrix).leaves[0].settings
    may_be_binary = settings["pos_label"] is None and settings["classes"] in (None, 2, [1, 0])
    return with_settings(matrix, {"pos_label": 1}) if may_be_binary else matrix


def _worst_rows(members: list[Any]) -> Any:
    """Return a WorstRows that reads the rows as these metrics do, or None if it cannot."""
    for kind, loss in ((sm.LogLoss, "log_loss"), (sm.Regression, "absolute_error"), (sm.ConfusionMatrix, "zero_one")):
        for settings in (spec_of(member).leaves[0].settings for member in members if isinstance(member, kind)):
            if settings.get("threshold") is None:
                reading = {name: value for name, value in settings.items() if name in DEFAULTS}
                omitting = {"nan_policy": "omit"} if reading["nan_policy"] == "wrong" else {}
                return sm.WorstRows(MOST_ROWS, loss=loss, **reading | omitting)  # type: ignore[arg-type]
    return None


def _owner(members: list[Any], template: Any, metric: str | None) -> Any:
    """Return the member that has the key. That of a class cannot be checked before the rows show the classes."""
    for member in members:
        try:
            if metric is not None:
                result_for(member, metric)
            return member
        except InputError:
            continue
    if "/" in str(metric):
        return members[0]
    raise InputError(f"is {metric!r}. Choose from {listed(list(results_of(template)), 30)}.", "--metric")
