"""The library's errors and warnings, as someone at a terminal needs them."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import InputWarning
from ..inputs.classes.labels import SOFT_LABELS

_FLAGS = (
    "classes|threshold|pos_label|nan_policy|ignore|time_format|query|unit|encoding|sheet|by|tz|exact_labels"
    "|one_vs_rest|model"
)
_KEYWORD = re.compile(rf"""(?<= )({_FLAGS})=(?:True|("?-?\w+"?|'%.*?'))?""")
_OTHER_SCORES = (
    "If these are logits, give them as --logits. If each column is a score of its own for its class, add "
    "--one-vs-rest. If the columns are different models, run the command for each."
)
# Advice whose flags are not named as the keywords are, or that has none.
_REWORDED = {
    r"(?<=not a row of probabilities\. )If these are logits.*": _OTHER_SCORES,
    r"give Curves one_vs_rest=True, or from_logits=True for logits": "add --one-vs-rest, or give logits as --logits",
    r", but from_logits=True\. Leave from_logits out": ". Give them as --proba",
    r"give a ConfusionMatrix ": "give ",
    r"pass from_logits=True": "give them as --logits",
    r"With one_hot=True each": "With --task classification each",
    re.escape(SOFT_LABELS): "For soft labels, give a --true and a --proba for each class, with --task classification.",
    r"one_hot=True": "--task classification",
    r"header=False": "--no-header",
    r"multioutput=False": "--pooled",
    r"ignore=math\.nan": "ignore=nan",
    r"Pass higher_is_better=True or False, or give a Mean .*": "Give eval --higher-is-better or --lower-is-better.",
    r"Pass keep= to let old ones go, or a longer step=": "Give a longer --window",
    r"Pass fewer buckets= to the Jackknife, or keep": "Leave --unit out, or keep",
    r' For lists of ids, pass input="ids"\.': "",
    r'If both are lists of ids, pass input="ids"\. ': "",
    r"(?<![^ ])y_true(?=[ ,.])": "--true",
    r"(?<![^ ])y_pred(?=[ ,.])": "the prediction",
    r"(?<![^ ])sample_weight(?=[ ,.])": "--weight",
}


def with_flags(message: str) -> str:
    """Return a message of the library with flags in the place of the keywords that it advises."""
    for pattern, wording in _REWORDED.items():
        message = re.sub(pattern, wording, message)
    return _KEYWORD.sub(_flag, message)


def _flag(keyword: re.Match[str]) -> str:
    return f"--{keyword[1].replace('_', '-')} {keyword[2] or ''}".replace('"', "").rstrip()


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Each of the library's warnings once, on one line, with no place in Python's source."""
    log, show_other, seen = logging.getLogger("streammetrics"), warnings.showwarning, set[str]()

    def show(message: Any, category: type[Warning], *place: Any) -> None:
        if not issubclass(category, InputWarning):
            show_other(message, category, *place)
        elif str(message) not in seen:
            seen.add(str(message))
            log.warning("%s", message)

    def reword(record: logging.LogRecord) -> bool:
        record.msg, record.args = with_flags(record.getMessage()), None
        return True

    log.addFilter(reword)
    try:
        with warnings.catch_warnings(action="always", category=InputWarning):
            warnings.showwarning = show  # type: ignore[assignment]
            yield
    finally:
        log.removeFilter(reword)
