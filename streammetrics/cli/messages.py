"""The library's errors and warnings, as someone at a terminal needs them."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import InputWarning

_FLAGS = "classes|threshold|pos_label|nan_policy|ignore|time_format|query|unit|encoding|sheet"
_KEYWORD = re.compile(rf"""(?<= )({_FLAGS})=("?-?\w+"?|'%.*?')?""")


def with_flags(message: str) -> str:
    """The library's advice names keywords, and here the user has flags."""
    message = re.sub(r"from_logits=(True)?", "them as --logits", message)
    return _KEYWORD.sub(_flag, message.replace("ignore=math.nan", "ignore=nan"))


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
