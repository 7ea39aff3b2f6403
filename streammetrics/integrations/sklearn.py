"""Any key of any accumulator as a scikit-learn scorer."""

from typing import Any

import numpy as np

from ..compose.collection import Collection
from ..compose.templates import checked_template, with_settings
from ..core.accumulator import Accumulator, rebuilt
from ..core.spec import Leaf
from ..errors import InputError, require
from ..inputs.arrays.column import Array, plain
from ..inputs.roles import Role
from ..inputs.settings import Label, choice, is_label, listed
from ..internal import member_with, results_of, spec_of
from ..metrics.curves import Curves
from ._estimators import outlier_scores, refuse_pairwise_scores, refuse_unlabelled_ridge

__all__ = ["scorer"]

_SCORES = (Role.NUMBER, Role.PROBABILITY, Role.CLASS_SCORES, Role.SCORES, Role.DOCUMENT_SCORES)


def scorer(template: Accumulator, key: str, *, greater_is_better: bool | None = None) -> "Scorer":
    """Return a scorer for `cross_validate` and `GridSearchCV`, negated where lower is better.

    Unless the template declares its classes, they are the estimator's `classes_`. A key with no direction of its own,
    such as `bias`, needs `greater_is_better`.
    """
    choice("greater_is_better", greater_is_better, None, False, True)
    template = checked_template(template).empty()
    if not isinstance(key, str):
        raise InputError(f'is {key!r}, but must be one key of compute(), such as "accuracy".', "key")
    template, key = _owner(template, key)
    if (taken := spec_of(template).arguments - {"group_sizes"}) != {"y_true", "y_pred"}:
        raise InputError(f"A scorer gives y_true and y_pred, but this template takes {', '.join(sorted(taken))}.")
    if key in results_of(template) or "/" not in key:  # the key of one class exists only once the classes are known
        _sign(template, key, greater_is_better)
    return Scorer(template, key, greater_is_better)


def _sign(metrics: Accumulator, key: str, greater_is_better: bool | None) -> int:
    """Return the factor that makes the best value the highest, which is the one that a search chooses."""
    own = metrics.higher_is_better(key)
    if own is None and greater_is_better is None:
        raise InputError(
            f"Neither a higher nor a lower {key} is known to be better, and a search chooses the highest score. "
            "Pass greater_is_better=True for the plain value, or False for its negative."
        )
    return 1 if (own if greater_is_better is None else greater_is_better) else -1


class Scorer:
    """What `scorer` returns."""

    _greater_is_better: bool | None = None  # for those that were pickled without it

    def __init__(self, template: Accumulator, key: str, greater_is_better: bool | None) -> None:
        self._template, self._key, self._greater_is_better = template, key, greater_is_better

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        template, leaf = self._template, spec_of(self._template).leaves[0]
        truth, pred = leaf.roles.get("y_true"), leaf.roles.get("y_pred")
        refuse_unlabelled_ridge(estimator, leaf, self._key)
        classifies = hasattr(estimator, "classes_")
        if classifies and pred in _SCORES and truth is Role.INDICATOR:
            answers = _scores_of_labels(estimator, X, leaf)
        elif classifies and pred in _SCORES and truth in (Role.LABEL, Role.GRADE):
            template, answers = _scores_of_classes(template, estimator, X, _classes(estimator, y, leaf))
        elif not classifies and truth is Role.LABEL and hasattr(estimator, "decision_function"):
            answers = outlier_scores(estimator, X, y, leaf, wants_scores=pred in _SCORES)
            template = _with(template, classes=[-1, 1], **{"pos_label": 1} if pred in _SCORES else {})
        elif not classifies and truth is Role.LABEL and pred in _SCORES and hasattr(estimator, "fit_predict"):
            raise InputError(f"{leaf.kind.__name__} needs scores, but a {type(estimator).__name__} numbers clusters.")
        else:
            answers = estimator.predict(X)
            if classifies and truth is Role.LABEL and np.ndim(answers) == 1:  # several outputs have several classes_
                template = _with(template, classes=_classes(estimator, y, leaf))
        filled = template.empty().update(y, answers, sample_weight)
        value = filled.compute(keys=[self._key])[self._key]
        return _sign(filled, self._key, self._greater_is_better) * value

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
    """Return the member that has the key, and its own name for it. Others may need answers that the estimator lacks."""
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
    """Return an empty copy of the template, with those of the settings that it takes and leaves open."""
    own = spec_of(template).leaves[0].settings
    return with_settings(template, {name: value for name, value in settings.items() if own.get(name, 0) is None})


def _classes(estimator: Any, y: Any, leaf: Leaf) -> list[Label]:
    """Return the classes. A label that only the test fold has is a class too, which is never predicted."""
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
    """Return the template to use, and a column of scores for each class, or of two for the positive one alone."""
    leaf, known = spec_of(template).leaves[0], [plain(label) for label in estimator.classes_]
    if strangers := [label for label in known if label not in classes]:
        raise InputError(f"is {listed(classes)}, but the estimator also has {listed(strangers)}. Add them.", "classes")
    method = _method(estimator, leaf, len(known) == 2)
    if method == "decision_function" and len(known) > 2:
        refuse_pairwise_scores(estimator)
    given = np.asarray(getattr(estimator, method)(X))
    takes_one = leaf.roles["y_true"] is Role.LABEL and leaf.roles["y_pred"] is not Role.CLASS_SCORES
    if len(classes) == len(known) == 2 and takes_one:
        positive = known[1] if leaf.reading.pos_label is None else leaf.reading.pos_label
        both = np.column_stack([-given, given]) if given.ndim == 1 else given
        scores = both[:, int(positive == known[1])]
        return _with(template, classes=classes, pos_label=positive), scores
    if given.ndim == 1:  # the second class's lead over the first
        given = np.column_stack([-given / 2, given / 2])
    scores = np.full((len(given), len(classes)), 0.0 if method == "predict_proba" else -np.inf)
    scores[:, [classes.index(label) for label in known]] = given
    if method == "decision_function" and isinstance(template, Curves) and not leaf.reading.from_logits:
        described = spec_of(template).description  # margins are neither probabilities nor logits
        template = rebuilt(described | {"settings": described["settings"] | {"one_vs_rest": True}})
    return _with(template, classes=classes), scores


def _scores_of_labels(estimator: Any, X: Any, leaf: Leaf) -> Any:
    """For multilabel. Some estimators give a matrix for each label, with a column for each value that it took."""
    given = getattr(estimator, _method(estimator, leaf, True))(X)
    if not isinstance(given, list):
        return given
    return np.column_stack([own[:, values == 1].sum(1) for own, values in zip(given, estimator.classes_, strict=True)])
