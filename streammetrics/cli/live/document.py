"""The live page as a document, with the script that refreshes it."""

from collections.abc import Iterable
from importlib.resources import files

from ... import present

_STYLE, _SCRIPT = (files(__package__).joinpath(name).read_text("utf-8") for name in ("live.css", "refresh.js"))


def document(title: str, blocks: Iterable[present.Block], tab: str, refresh: int | None) -> str:
    """Return a page that asks its own address for news every `refresh` seconds, and says so when it gets none."""
    head = f"<style>{_STYLE}</style>"
    if refresh is None:
        return present.page(title, blocks, tab=tab, head=head)
    seconds = max(round(refresh), 1)
    head += f'<meta name="seconds" content="{seconds}">'
    head += f'<noscript><meta http-equiv="refresh" content="{seconds}"></noscript>'
    return present.page(title, blocks, tab=tab, head=head, script=_SCRIPT)
