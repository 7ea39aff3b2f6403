"""The live page of `streammetrics serve`."""

from .page import LivePage
from .place import Place

__all__ = ["LivePage", "Place"]
