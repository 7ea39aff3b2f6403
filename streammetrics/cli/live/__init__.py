"""The live page of `streammetrics serve`."""

from .page import LivePage
from .status import Place

__all__ = ["LivePage", "Place"]
