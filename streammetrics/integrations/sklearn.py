"""Any key of any accumulator as a scikit-learn scorer."""

from typing import Any

import numpy as np

from ..compose.collection import Collection
from ..compose.templates import checked_template, with_settings
from ..core.accumulator import Accumulator
from ..core.spec import Leaf
from ..errors import InputError, require, warn
from ..inputs.arrays.column import Array, plain
from ..inputs.roles import Role
from ..inputs.settings import Label, is_label, listed
from ..internal import member_with, results_of, spec_of

__all__ = ["scorer"]

_SCORES = (Role.NUMBER, Role.PROBABILITY, Role.CLASS_SCORES, Role.SCORES, Role.DOCUMENT_SCORES)


def scorer(template: Accumulator, key: str) -> "Scorer":
    """A scorer for `cross_validate` and `GridSearchCV`, negated where lower is better.

    Unless the template declares its classes, they are the estimator's `classes_`.
    """
    template = checked_template(template).empty()
    if not isinstance(key, str):
        raise InputError(f'is {key!r}, but must be one key of compute(), such as "accuracy".', "key")
    template, key = _owner(template, key)
    if (taken := spec_of(template).arguments - {"group_sizes"}) != {"y_true", "y_pred"}:
        raise InputError(f"A scorer gives y_true and y_pred, but this template takes {', '.join(sorted(taken))}.")
    # The key of one class exists only once the classes are known.
    if (key in results_of(template) or "/" not in key) and template.higher_is_better(key) is None:
        warn(f"Neither a higher nor a lower {key} is known to be better, but a search will choose the highest.")
    return Scorer(template, key)


class Scorer:
    """What `scorer` returns."""

    def __init__(self, template: Accumulator, key: str) -> None:
        self._template, self._key = template, key

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        template, leaf = self._template, spec_of(self._template).leaves[0]
        truth, pred = leaf.roles.get("y_true"), leaf.roles.get("y_pred")
        classifies = hasattr(estimator, "classes_")
        if classifies and pred in _SCORES and truth is Role.INDICATOR:
            answers = _scores_of_labels(estimator, X, leaf)
        elif classifies and pred in _SCORES and truth in (Role.LABEL, Role.GRADE):
            template, answers = _scores_of_classes(template, estimator, X, _classes(estimator, y, leaf))
        else:
            answers = estimator.predict(X)
            if classifies and truth is Role.LABEL and np.ndim(answers) == 1:  # several outputs have several classes_
                template = _with(template, classes=_classes(estimator, y, leaf))
        filled = template.empty().update(y, answers, sample_weight)
        value = filled.compute(keys=[self._key])[self._key]
        return -value if filled.higher_is_better(self._key) is False else value

    def _accept_sample_weight(self) -> bool:
        """A search asks this of each scorer in a dict, when it is fitted with weights."""
        return True

    def get_metadata_routing(self) -> Any:
        request = require("sklearn.utils.metadata_routing", "sklearn").MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def __repr__(self) -> str:
        return f"scorer({type(self._template).__name__}, {self._key!r})"


def _owner(template: Accumulator, key: str) -> tuple[Accumulator, str]:
    """The member that has the key, and its own name for it. Others may need answers that the estimator lacks."""
    if not isinstance(template, Collection):
        return template, key
    if (found := member_with(template, key)) is None:
        known = listed(list(template.compute()), 30)
        hint = " For the key of one class, give the member alone." if "/" in key else ""
        raise InputError(f"{key!r} is not a key of compute(). Choose from {known}.{hint}")
    member, own = _owner(*found)
    if (ignore := spec_of(template).ignore) is not None and "ignore" not in spec_of(member).leaves[0].settings:
        return Collection(member, ignore=ignore), own
    return member, own


def _with(template: Accumulator, **settings: Any) -> Accumulator:
    """With those settings that the template takes and leaves open."""
    own = spec_of(template).leaves[0].settings
    return with_settings(template, {name: value for name, value in settings.items() if own.get(name, 0) is None})


def _classes(estimator: Any, y: Any, leaf: Leaf) -> list[Label]:
    """A fold may hold a label that training lacked. It is a class too, which is never predicted."""
    if leaf.reading.classes is not None:
        return list(leaf.reading.labels())
    known = [plain(label) for label in estimator.classes_]
    seen = {plain(label) for label in set(np.ravel(y).tolist())} - {*known, leaf.reading.ignore}
    return known + sorted(label for label in seen if is_label(label) and type(label) is type(known[0]))


def _method(estimator: Any, leaf: Leaf, binary: bool) -> str:
    if leaf.reading.from_logits:
        choices = ["decision_function"]
    elif leaf.roles["y_pred"] is Role.PROBABILITY:
        choices = ["predict_proba"]
    elif binary and leaf.settings.get("threshold") is None:
        choices = ["decision_function", "predict_proba"]  # probabilities round to 1, and then tie
    else:
        choices = ["predict_proba", "decision_function"]
    for method in choices:
        if hasattr(estimator, method):
            return method
    fix = "Leave out from_logits=True." if leaf.reading.from_logits else "Wrap it in CalibratedClassifierCV."
    raise InputError(
        f"{leaf.kind.__name__} needs {' or '.join(choices)}, which this {type(estimator).__name__} lacks. {fix}"
    )


def _scores_of_classes(
    template: Accumulator, estimator: Any, X: Any, classes: list[Label]
) -> tuple[Accumulator, Array]:
    """A column for each of `classes`, or for two the positive one's alone. And the template that reads them so."""
    leaf, known = spec_of(template).leaves[0], [plain(label) for label in estimator.classes_]
    if strangers := [label for label in known if label not in classes]:
        raise InputError(f"is {listed(classes)}, but the estimator also has {listed(strangers)}. Add them.", "classes")
    method = _method(estimator, leaf, len(known) == 2)
    given = np.asarray(getattr(estimator, method)(X))
    takes_one = leaf.roles["y_true"] is Role.LABEL and leaf.roles["y_pred"] is not Role.CLASS_SCORES
    if len(classes) == len(known) == 2 and takes_one:
        positive = known[1] if leaf.reading.pos_label is None else leaf.reading.pos_label
        both = np.column_stack([-given, given]) if given.ndim == 1 else given
        scores = both[:, int(positive == known[1])]
        return _with(template, classes=classes, pos_label=positive), scores
    if given.ndim == 1:  # the second class's lead over the first
        given = np.column_stack([np.zeros_like(given), given])
    scores = np.full((len(given), len(classes)), 0.0 if method == "predict_proba" else -np.inf)
    scores[:, [classes.index(label) for label in known]] = given
    return _with(template, classes=classes), scores


def _scores_of_labels(estimator: Any, X: Any, leaf: Leaf) -> Any:
    """For multilabel. Some estimators give a matrix for each label, with a column for each value that it took."""
    given = getattr(estimator, _method(estimator, leaf, True))(X)
    if not isinstance(given, list):
        return given
    return np.column_stack([own[:, values == 1].sum(1) for own, values in zip(given, estimator.classes_, strict=True)])
