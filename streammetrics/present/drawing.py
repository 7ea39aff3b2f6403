"""Pictures in matplotlib."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import require
from .axes import finite
from .blocks import Dots, Heatmap, Lines, Picture, text_of
from .spelling import compact, printable, shortened, shortened_apart

_VERBATIM = {"parse_math": False, "usetex": False}
_MOST_NUMBERED = 16  # the largest heat map that has room for a number in each cell


def draw(pictures: Sequence[Picture], ax: Any = None) -> Any:
    """Draw the first picture on `ax`, or all of them in a new pyplot figure. Gives the first one's Axes."""
    if ax is not None:
        _draw(pictures[0], ax)
        return ax
    columns = 2 if len(pictures) == 4 else min(len(pictures), 3)
    rows, (width, height) = math.ceil(len(pictures) / columns), np.max([*map(_inches, pictures)], 0)
    pyplot = require("matplotlib.pyplot", "plot")
    figure = pyplot.figure(figsize=(width * columns, height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, at + 1) for at in range(len(pictures))]
    for picture, its_own in zip(pictures, axes, strict=True):
        _draw(picture, its_own)
    return axes[0]


def _inches(picture: Picture) -> tuple[float, float]:
    if isinstance(picture, Dots):
        return 6.4, max(2.4, 1.4 + 0.24 * len(picture.names))
    return 6.4, 5.4 if isinstance(picture, Heatmap) else 4.8


def _draw(picture: Picture, ax: Any) -> None:
    ax.set_title(_legible(picture.title, 70), fontsize=11, **_VERBATIM)
    ax.set_xlabel(_legible(picture.x_label, 70), **_VERBATIM)
    if not isinstance(picture, Dots):
        ax.set_ylabel(_legible(picture.y_label, 50), **_VERBATIM)
    if isinstance(picture, Heatmap):
        _heatmap(picture, ax)
        return
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92")
    ax.set_axisbelow(True)
    legend = _dots(picture, ax) if isinstance(picture, Dots) else _lines(picture, ax)
    if legend := [(handle, name) for handle, name in legend if name]:
        # Names are set afterwards, since matplotlib hides those that start with an underscore.
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        place = beside if isinstance(picture, Dots) or not picture.unit_square else {"loc": "best"}
        box = ax.legend([handle for handle, _ in legend], ["name"] * len(legend), fontsize=9, **place)
        for text, name in zip(box.get_texts(), _legible_apart([name for _, name in legend], 40), strict=True):
            text.set(text=name, **_VERBATIM)


def _legible(text: str, most: int) -> str:
    """A letter that the chosen fonts lack is written as its code, not as an empty box."""
    text = shortened(printable(text), most)
    if text.isascii():
        return text
    fonts, families = require("matplotlib.font_manager", "plot"), require("matplotlib", "plot").rcParams
    faces = [fonts.get_font(fonts.findfont(fonts.FontProperties(family=[one]))) for one in families["font.family"]]
    return "".join(
        letter if any(face.get_char_index(ord(letter)) for face in faces) else ascii(letter)[1:-1] for letter in text
    )


def _legible_apart(names: Sequence[str], most: int) -> list[str]:
    return [_legible(name, len(name)) for name in shortened_apart([*map(printable, names)], most)]


def _name_ticks(axis: Any, names: Sequence[str], most: int, **style: Any) -> None:
    axis.set_ticks(range(len(names)), _legible_apart(names, most), **style, **_VERBATIM)


def _within(view: tuple[float, float], limits: tuple[float, float]) -> tuple[float, float]:
    low, high = max(view[0], limits[0]), min(view[1], limits[1])
    return (low, high) if low < high else view


def _lines(picture: Lines, ax: Any) -> list[tuple[Any, str]]:
    legend = []
    if picture.diagonal:
        ax.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1)
    for series in picture.series:
        marker, size = "o" if picture.markers else "", 4 if len(series.x) < 60 else 1.5
        (line,) = ax.plot(series.x, finite(series.values), marker=marker, markersize=size, clip_on=False)
        legend.append((line, series.name))
        if series.intervals:
            # Bars, where a band would not show for a point that has no neighbour.
            low, high = finite(series.intervals).T
            ax.vlines(series.x, low, high, line.get_color(), alpha=0.3, linewidth=size)
    for marks, rule in ((picture.bounds, ax.axhline), (picture.onsets, ax.axvline)):
        legend += [(rule(mark.at, color="firebrick", linestyle="--", linewidth=1), mark.name) for mark in marks]
    for spot in picture.spots:
        ring = {"boxstyle": "circle,pad=0.2", "facecolor": "white"}
        ax.text(spot.x, spot.y, spot.letter, ha="center", va="center", fontsize=8, bbox=ring)
    ax.set_ylim(_within(ax.get_ylim(), picture.limits))
    if picture.unit_square:
        ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    if picture.x_names is not None:
        _name_ticks(ax.xaxis, picture.x_names, 12)
    if zone := picture.zone():
        dates = require("matplotlib.dates", "plot")
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(zone, minticks=3, maxticks=8))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
    return legend


def _dots(picture: Dots, ax: Any) -> list[tuple[Any, str]]:
    legend, places = [], np.arange(len(picture.names))
    for at, series in enumerate(picture.series):
        (dots,) = ax.plot(finite(series.values), places, "o^s"[at % 3], markersize=5, clip_on=False)
        legend.append((dots, series.name))
        if series.intervals:
            ax.hlines(places, *finite(series.intervals).T, dots.get_color(), alpha=0.4, linewidth=3)
    if np.isfinite(finite(picture.overall)):
        legend.append((ax.axvline(picture.overall, color="0.5", linestyle="--", linewidth=1), picture.overall_name))
    _name_ticks(ax.yaxis, [*map(text_of, picture.names)], 32, fontsize=9)
    ax.set_xlim(_within(ax.get_xlim(), picture.limits))
    ax.set_ylim(max(len(places), 1) - 0.4, -0.6)
    return legend


def _heatmap(picture: Heatmap, ax: Any) -> None:
    names = picture.names
    if not names:
        return
    # A root scale, or the small shares off the diagonal would all look white.
    scale = require("matplotlib.colors", "plot").PowerNorm(0.5, 0, 1)
    image = ax.imshow(picture.shares, cmap="Blues", norm=scale)
    ax.figure.colorbar(image, ax=ax, label=picture.colour_label, shrink=0.8, ticks=[0, 0.01, 0.1, 0.25, 0.5, 1])
    ax.grid(False)
    size = 10 if len(names) <= 10 else 7
    crowded = max(map(len, names)) * len(names) * size > 400
    _name_ticks(ax.xaxis, names, 20, fontsize=size, rotation=90 * crowded)
    _name_ticks(ax.yaxis, names, 20, fontsize=size)
    for row, column in np.argwhere(picture.amounts) if len(names) <= _MOST_NUMBERED else ():
        colour = "white" if picture.shares[row, column] > 0.35 else "black"
        amount = compact(picture.amounts[row, column])
        ax.text(column, row, amount, ha="center", va="center", color=colour, fontsize=min(10, 3 + 50 / len(names)))
