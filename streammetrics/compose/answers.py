"""How good a model is, in plain words and beside a trivial baseline."""

import math
from collections.abc import Mapping
from typing import Any

from ..core.accumulator import Accumulator
from ..core.result import SHARE, Result
from ..core.showing import interval_name, shown
from ..metrics.calibration import Calibration
from ..metrics.confusion_matrix import ConfusionMatrix
from ..metrics.curves import Curves
from ..metrics.log_loss import LogLoss
from ..metrics.mean import Mean
from ..metrics.multilabel import Multilabel
from ..metrics.ranking import Ranking
from ..metrics.regression import Regression
from ..metrics.top_k import TopK
from ..present import Answer, Block, Headline, label, percent, rounded
from ..stats.per_class import precision, recall
from .tasks import class_shares, metrics_of, rare_class

_MOST_HEADLINES = 6
_DIRECTIONS = {"higher": "Higher is better", "lower": "Lower is better", "nearer zero": "Nearer zero is better"}


class _Words:
    """Spells the results of one metric for a sentence, and remembers which keys it has spelt."""

    def __init__(self, overall: Accumulator, prefix: str, level: float) -> None:
        self._overall, self._prefix, self._level, self.said = overall, prefix, level, set[str]()

    def result(self, key: str) -> Result:
        return self._overall._result_for(self._prefix + key)

    def __call__(self, key: str, spelt: Any = percent) -> str:
        value, interval = shown(self.result(key), self._level)
        name = "" if self.said else f"{interval_name(self._level)}: "
        self.said.add(self._prefix + key)
        if not interval or not all(map(math.isfinite, interval)):
            return "undefined" if math.isnan(value) else str(spelt(value))
        return f"{spelt(value)} ({name}{spelt(interval[0])} to {spelt(interval[1])})"


def opening(overall: Accumulator, level: float, shuffled: Mapping[str, float]) -> list[Block]:
    """Return the answer, and a headline for each main key that it does not mention.

    `shuffled` has the keys of a ranking whose documents are in a random order, where those are known.
    """
    metrics = metrics_of(overall)
    prefix, first = metrics[0]
    words, answer = _Words(overall, prefix, level), ""
    if isinstance(first, ConfusionMatrix):
        answer = _of_classes(first, words)
    elif isinstance(first, Regression):
        answer = _of_amounts(first, words)
    elif isinstance(first, Multilabel):
        answer = _of_labels(first, words)
    elif isinstance(first, Ranking):
        answer = _of_queries(first, words, shuffled)
    shares = next((class_shares(one) for _, one in metrics if isinstance(one, ConfusionMatrix)), {})
    baselines = {own + key: said for own, one in metrics for key, said in _baselines(one, shares).items()}
    results = overall._all_results()
    keys = [key for key, result in results.items() if result.meaning or key in baselines] or overall._main_keys()
    keys = [key for key in keys if key not in words.said][:_MOST_HEADLINES]
    headlines = [_headline(key, results[key], baselines.get(key, ""), level) for key in keys]
    return [Answer(answer), *headlines] if answer else [*headlines]


def _against(error: float, trivial: float, noun: str) -> str:
    if error >= trivial:
        return "so the model is no better than that"
    return f"so the model removes {percent(1 - error / trivial)} of {noun}"


def _of_classes(matrix: ConfusionMatrix, words: _Words) -> str:
    if not (shares := class_shares(matrix)):
        return ""
    commonest, share = next(iter(shares.items()))
    always, accuracy = f"lways answering {label(commonest)}", matrix.accuracy()
    if (rare := rare_class(matrix)) is None:
        said = f"The model is right on {words('accuracy')} of the rows."
        if len(shares) == 1:
            return f"{said} All of them are of one class, so a{always} would be right on every one."
        verdict = _against(1 - accuracy, 1 - share, "that rule's errors")
        return f"{said} A{always} would be right on {percent(share)}, {verdict}."
    name = label(rare.label)
    said = f"The model finds {words('recall' + rare.suffix)} of the rows of class {name}."
    if words.result("precision" + rare.suffix).is_defined():
        said += (
            f" Of the rows that it flags, {words('precision' + rare.suffix)} are of that class, "
            f"against {percent(shares[rare.label])} of rows picked at random."
        )
    verdict = "says little" if accuracy > share else "is no better than a trivial model's"
    return f"{said} Its accuracy of {words('accuracy')} {verdict}: a{always} gets {percent(share)}."


def _of_amounts(errors: Regression, words: _Words) -> str:
    said = f"A prediction is off by {words('mae', rounded)} on average."
    rmse = f" The root mean squared error is {words('rmse', rounded)}."
    if not (spread := errors._moments().std()) > 0:
        return f"{said}{rmse} The truth is the same in every row."
    verdict = _against(errors.rmse(), spread, "that error")
    return f"{said}{rmse} Always predicting the mean would give {rounded(spread)}, {verdict}."


def _of_labels(labels: Multilabel, words: _Words) -> str:
    tp, fp, fn, tn = sums = labels._class_counts().sums()
    if not recall(sums)[1]:
        return ""
    said = f"The model finds {words('recall_micro')} of the true labels"
    if precision(sums)[1]:
        said += f", and {words('precision_micro')} of the labels that it gives are true"
    density, wrong = (tp + fn) / (tp + fp + fn + tn), (fp + fn) / (tp + fp + fn + tn)
    trivial = "Never giving a label" if density <= 0.5 else "Always giving every label"
    least = min(density, 1 - density)
    return (
        f"{said}. It is wrong in {words('hamming_loss')} of its yes-or-no answers. "
        f"{trivial} would be wrong in {percent(least)}, {_against(wrong, least, 'those errors')}."
    )


def _of_queries(ranking: Ranking, words: _Words, shuffled: Mapping[str, float]) -> str:
    k = ranking._cutoffs[0]
    at, top = (f"@{k}", f"the top {k}") if k else ("", "the results")
    said = (
        f"For the mean query, {top} earn{'s' * (k == 1)} {words('ndcg' + at)} of what the best possible order would "
        f"(ndcg{at})."
    )
    if f"ndcg{at}" in shuffled:
        said += f" The same documents in a random order would earn {percent(shuffled['ndcg' + at])}."
    return f"{said} There is a relevant document in {top} for {words('hit_rate' + at)} of the queries."


def _baselines(metric: Any, shares: Mapping[Any, float]) -> dict[str, str]:
    """Return a sentence for each key on what a model that knows only the classes' `shares` would get."""
    if isinstance(metric, Curves):
        found = {"roc_auc": "Random scores give 50%."}
        if (curve := binary_curve(metric)) is not None:
            base = curve.tp[-1] / (curve.tp[-1] + curve.fp[-1])
            found["average_precision"] = f"Random scores give {percent(base)}."
        return found
    if len(shares) < 2:
        return {}
    if isinstance(metric, LogLoss):
        entropy = -math.fsum(share * math.log(share) for share in shares.values())
        return {"log_loss": f"Always predicting the base rates gives {rounded(entropy)}."}
    if isinstance(metric, TopK):
        best = min(math.fsum([*shares.values()][: (k := metric._cutoffs[-1])]), 1)
        return {f"accuracy@{k}": f"The {k} commonest classes give {percent(best)}."}
    if isinstance(metric, ConfusionMatrix) and metric._positive is None:
        return {"balanced_accuracy": f"Guessing gives {percent(1 / len(shares))}."}
    if isinstance(metric, ConfusionMatrix) and metric._positive in shares:
        return {"precision": f"Flagging at random gives {percent(shares[metric._positive])}."}
    return {}


def binary_curve(metric: Any) -> Any:
    """Return the curve of the positive class, if this is a Curves of two classes that both occur."""
    if not isinstance(metric, Curves) or metric._multilabel or not 0 < metric._parts()[0].width <= 2:
        return None
    if math.isnan(metric._result_for("average_precision").value()):  # neither class is known to be the positive one
        return None
    return curve if (curve := metric._curve(None)).has_both_classes else None


def _headline(key: str, result: Result, baseline: str, level: float) -> Headline:
    value, interval = shown(result, level)
    if math.isnan(value):
        return Headline(key, "undefined", "These rows give it no value")
    spelt = percent if tuple(result.limits) == SHARE and (result.meaning or baseline) else rounded
    detail = ""
    if result.doubt and (doubt := result.doubt()):
        detail = f"It {doubt}."
    elif interval and not any(map(math.isnan, interval)):
        detail = f"{interval_name(level)}: {spelt(interval[0])} to {spelt(interval[1])}"
    return Headline(key, spelt(value), result.meaning or _DIRECTIONS.get(result.better or "", ""), detail, baseline)


def weighting(overall: Accumulator) -> str:
    """Return a sentence on the rows' weights, as far as the state shows that they had any."""
    for _, metric in metrics_of(overall):
        if isinstance(metric, ConfusionMatrix | Regression | Multilabel | Ranking | LogLoss | Mean | Calibration):
            moments = metric._hits() if isinstance(metric, ConfusionMatrix) else metric._moments()
            if not metric.count or (moments.w == metric.count and round(moments.effective_rows()) == metric.count):
                return ""
            return (
                f"Every share and mean is weighted. The weights sum to {rounded(float(moments.w))}, "
                f"and say as much as {moments.effective_rows():,.0f} equal ones would."
            )
    return ""
