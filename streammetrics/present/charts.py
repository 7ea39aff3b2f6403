"""Pictures as inline SVG.

A chart is not scaled as a whole. Places across it are percentages and its text is in pixels, so that the text has the
same size on a phone as on a desk. Titles, legends and the names of rows are HTML, which wraps.
"""

import datetime as dt
import math
from collections.abc import Iterable, Sequence
from itertools import count, cycle, groupby
from typing import Any

import numpy as np

from ..inputs.keys.times import seconds_of
from .axes import Axis, finite, named_axis, number_axis, time_axis
from .blocks import Dots, Heatmap, Lines, Picture, Series, Spot
from .escaping import escaped, linked
from .spelling import compact, number, printable, shortened_apart, text_width

_COLOURS = [f"var(--c{at})" for at in range(10)]  # page.css has them, for light and for dark
_ALARM, _GREY, _GRID, _HEAT = "var(--red)", "var(--rule)", "var(--line)", "var(--heat)"
_LETTER = 8  # pixels, enough for a character of a label in a wide font
_DASHED = 'stroke-width="1.5" stroke-dasharray="5 4"'
_ANY_NUMBER = (-math.inf, math.inf)


def chart(picture: Picture) -> str:
    """What goes under the picture's title."""
    if isinstance(picture, Heatmap):
        return _heatmap(picture)
    return _dots(picture) if isinstance(picture, Dots) else _lines(picture)


def _svg(parts: Iterable[str], height: int, title: str = "") -> str:
    named = f' role="img" aria-label="{escaped(title)}"' if title else ""
    look = 'font-size="12" fill="var(--faint)" style="display: block; overflow: visible"'
    return f'<svg width="100%" height="{height}" {look}{named}>{"".join(parts)}</svg>'


def _across(y: float, look: str) -> str:
    return f'<line x2="100%" y1="{100 - y:.2f}%" y2="{100 - y:.2f}%" {look}/>'


def _upright(x: float, look: str) -> str:
    return f'<line x1="{x:.2f}%" x2="{x:.2f}%" y2="100%" {look}/>'


def _grid(axis: Axis) -> list[str]:
    return [_upright(axis.percent(place), f'stroke="{_GRID}"') for place, _ in axis.ticks]


def _labels_under(axis: Axis) -> list[str]:
    return [
        f'<text x="{axis.percent(place):.2f}%" y="100%" dy="{17 + 14 * at}" text-anchor="middle">{escaped(line)}</text>'
        for place, text in axis.ticks
        for at, line in enumerate(text.split("\n"))
    ]


def _overhang(axis: Axis) -> int:
    """Return the pixels by which a label at the end of the axis may stick out."""
    return max((len(line) for _, text in axis.ticks for line in text.split("\n")), default=2) * _LETTER // 2


def _legend(entries: Iterable[tuple[str, str, str]]) -> str:
    """Each has a sign, its colour and a name."""
    items = [
        f'<span><span style="color: {colour}">{sign}</span> <bdi>{escaped(name)}</bdi></span>'
        for sign, colour, name in entries
        if name
    ]
    return f'<div class="legend">{" ".join(items)}</div>' if items else ""


def _lines(picture: Lines) -> str:
    zone = picture.zone()
    xs = [finite([*map(seconds_of, series.x)] if zone else series.x) for series in picture.series]
    if picture.unit_square:
        across = up = number_axis([[0, 1]], (0, 1))
    else:
        across = time_axis(xs, zone) if zone else number_axis(xs, _ANY_NUMBER)
        up = number_axis([*_amounts(picture.series), [m.at for m in picture.bounds]], picture.limits, upright=True)
    if picture.x_names is not None:
        across = named_axis(picture.x_names)

    parts = [*_grid(across), *_labels_under(across)]
    for place, text in up.ticks:
        parts.append(_across(y := up.percent(place), f'stroke="{_GRID}"'))
        parts.append(f'<text x="-8" y="{100 - y:.2f}%" dy="4" text-anchor="end">{text}</text>')
    if picture.diagonal:
        parts.append(f'<line y1="100%" x2="100%" stroke="{_GREY}" {_DASHED}/>')
    coloured = list(zip(picture.series, cycle(_COLOURS)))
    for (series, colour), x in zip(coloured, xs, strict=True):
        parts.append(_line(series, across.percent(x), up, colour, picture.markers))
    if all(np.isnan(finite(series.values)).all() for series in picture.series):
        parts.append('<text x="50%" y="45%" text-anchor="middle">No value to draw</text>')
    parts += _spots(picture.spots, across, up)

    alarm = f'stroke="{_ALARM}" {_DASHED}'
    parts += [_across(up.percent(mark.at), alarm) for mark in picture.bounds if up.low <= mark.at <= up.high]
    onsets = (seconds_of(mark.at) if isinstance(mark.at, dt.datetime) else mark.at for mark in picture.onsets)
    parts += [_upright(across.percent(at), alarm) for at in onsets if across.low <= at <= across.high]
    legend = [("●", colour, series.name) for series, colour in coloured]
    legend += [("- -", _ALARM, mark.name) for mark in picture.bounds]
    legend += [("¦", _ALARM, mark.name) for mark in picture.onsets]

    left = 10 + _LETTER * max((len(text) for _, text in up.ticks), default=0)
    under = 36 if any("\n" in text for _, text in across.ticks) else 22
    return (
        f'<div class="axis">{escaped(picture.y_label)}</div>'
        f'<div style="padding: 12px {_overhang(across)}px {under}px {left}px">'
        f"{_svg(parts, 280 if picture.unit_square else 190, picture.title)}</div>"
        f'<div class="axis under">{escaped(picture.x_label)}</div>{_legend(legend)}'
    )


def _spots(spots: Sequence[Spot], across: Axis, up: Axis) -> list[str]:
    """A letter that would cover another moves aside, and a line joins it to its point."""
    lines, letters, taken = [], [], list[tuple[float, float]]()
    for spot in spots:
        x, y = float(across.percent(spot.x)), 100 - float(up.percent(spot.y))
        inwards = (1 if x < 50 else -1), (1 if y < 50 else -1)
        places = ((x + 5 * steps * inwards[0], y + 4 * steps * inwards[1]) for steps in count())
        taken.append(next(place for place in places if all(math.dist(place, other) > 6 for other in taken)))
        a, b = (f"{at:.2f}%" for at in taken[-1])
        lines.append(f'<line x1="{x:.2f}%" y1="{y:.2f}%" x2="{a}" y2="{b}" stroke="var(--ink)"/>')
        letters.append(
            f'<circle cx="{a}" cy="{b}" r="8" fill="var(--card)" stroke="var(--ink)"/>'
            f'<text x="{a}" y="{b}" dy="4" text-anchor="middle" fill="var(--ink)">{escaped(spot.letter)}</text>'
        )
    return lines + letters


def _amounts(many: Sequence[Series]) -> list[Any]:
    """All that an axis of values must hold."""
    return [amounts for series in many for amounts in (series.values, _intervals(series))]


def _intervals(series: Series) -> Any:
    """One for each value, and NaN where either is undefined."""
    given = [None] * len(series.values) if series.intervals is None else series.intervals
    pairs = np.array([(math.nan, math.nan) if pair is None else pair for pair in given], float).reshape(-1, 2)
    return np.where(np.isnan(finite(series.values))[:, None], math.nan, pairs)


def _line(series: Series, x: Any, up: Axis, colour: str, markers: bool) -> str:
    """In a box of 100 by 100 that is stretched over the chart, with strokes that keep their width."""
    y, (low, high) = 100 - up.percent(finite(series.values)), (100 - up.percent(_intervals(series))).T
    spots = [f"{a:.2f} {b:.1f}" if a == a and b == b else "" for a, b in zip(x.tolist(), y.tolist(), strict=True)]
    runs = [[spot for spot, _ in groupby(run)] for is_defined, run in groupby(spots, bool) if is_defined]
    is_sparse = len(spots) <= 60
    dotted = [spot for run in runs if len(run) == 1 or (markers and is_sparse) for spot in run]
    bars = [f"M{a:.2f} {b:.1f}V{c:.1f}" for a, b, c in zip(x, low, high, strict=True) if not math.isnan(a + b + c)]
    paths = [
        ("".join(bars), f'stroke-width="{4 if is_sparse else 2}" opacity="0.25"'),
        ("".join("M" + "L".join(run) for run in runs if len(run) > 1), 'stroke-width="1.75" stroke-linejoin="round"'),
        ("".join(f"M{spot}h0.001" for spot in dotted), 'stroke-width="6" stroke-linecap="round"'),
    ]
    drawn = "".join(f'<path d="{path}" {look} vector-effect="non-scaling-stroke"/>' for path, look in paths if path)
    box = 'viewBox="0 0 100 100" preserveAspectRatio="none" overflow="visible"'
    return f'<svg {box} fill="none" stroke="{colour}">{drawn}</svg>'


def _dots(picture: Dots) -> str:
    axis = number_axis([*_amounts(picture.series), [picture.overall]], picture.limits)
    coloured, behind = list(zip(picture.series, cycle(_COLOURS))), _grid(axis)
    legend = [("●", colour, series.name) for series, colour in coloured]
    if axis.low <= picture.overall <= axis.high:
        behind.append(_upright(axis.percent(picture.overall), f'stroke="{_GREY}" {_DASHED}'))
        legend.append(("¦", _GREY, picture.overall_name))
    intervals, rows = [axis.percent(_intervals(series)) for series in picture.series], []
    for row, name in enumerate(picture.names):
        parts = list(behind)
        for at, (series, colour) in enumerate(coloured):
            y = f"{(at + 1) / (len(coloured) + 1):.0%}"  # apart, so that equal values do not hide each other
            parts += _dot(series.values[row], intervals[at][row], axis, y, colour)
        rows.append(f"<div><bdi>{linked(name)}</bdi></div><div>{_svg(parts, 22)}</div>")
    rows.append(f"<div></div><div>{_svg(_labels_under(axis), 1)}</div>")
    return (
        f'<div class="dots" style="padding: 0 {_overhang(axis)}px 22px 0">{"".join(rows)}</div>'
        f'<div class="axis under">{escaped(picture.x_label)}</div>{_legend(legend)}'
    )


def _dot(value: float, ends: Any, axis: Axis, y: str, colour: str) -> list[str]:
    if math.isnan(value):
        return []
    low, high = ends
    bar = f'<line x1="{low:.2f}%" x2="{high:.2f}%" y1="{y}" y2="{y}" stroke="{colour}" stroke-width="5" opacity="0.3"/>'
    fill = colour if axis.low <= value <= axis.high else "none"  # hollow where it lies beyond the axis
    place = f'cx="{axis.percent(value):.2f}%" cy="{y}"'
    dot = f'<circle {place} r="3.5" fill="{fill}" stroke="{colour}"><title>{number(float(value))}</title></circle>'
    return [dot] if math.isnan(low + high) else [bar, dot]


def _heatmap(picture: Heatmap) -> str:
    size = len(picture.names)
    if not size:
        return ""
    names = shortened_apart([*map(printable, picture.names)], 14 if all(map(str.isascii, picture.names)) else 9)
    margin = 8 + _LETTER * max(map(text_width, names))
    lying = margin * size <= 240  # whether the names of the columns fit side by side
    share, height = 100 / size, max(16, min(56, 300 // size))
    parts = [f'<rect width="100%" height="100%" fill="none" stroke="{_GRID}"/>']
    for at, (name, whole) in enumerate(zip(names, picture.names, strict=True)):
        middle, text = f"{(at + 0.5) * share:.2f}%", f"<title>{escaped(whole)}</title>{escaped(name)}</text>"
        turn = 'y="-7" text-anchor="middle"' if lying else 'x="6" y="4" transform="rotate(-90)"'
        parts.append(f'<text x="-6" y="{middle}" dy="4" text-anchor="end">{text}')
        parts.append(f'<svg x="{middle}" overflow="visible"><text {turn}>{text}</svg>')
    cells = np.argwhere(picture.amounts).tolist()
    digits = max((len(compact(picture.amounts[row, column])) for row, column in cells), default=0)
    needed = margin + size * max(_LETTER * digits, 16)  # for a number in every cell
    for row, column in cells:
        amount, depth = compact(picture.amounts[row, column]), math.sqrt(picture.shares[row, column])
        box = f'x="{column * share:.2f}%" y="{row * share:.2f}%" width="{share:.2f}%" height="{share:.2f}%"'
        tip = f"<title>{escaped(f'{picture.names[row]} as {picture.names[column]}: {amount}')}</title>"
        # A root scale, or the small shares off the diagonal would all look white.
        parts.append(f'<rect {box} fill="{_HEAT}" fill-opacity="{0.04 + 0.96 * depth:.2f}">{tip}</rect>')
        if needed <= 440:
            roomy = ' class="roomy"' if needed > 330 else ""
            place = f'x="{(column + 0.5) * share:.2f}%" y="{(row + 0.5) * share:.2f}%" dy="4" text-anchor="middle"'
            parts.append(f'<text {place} fill="var(--{"on-heat" if depth > 0.7 else "ink"})"{roomy}>{amount}</text>')
    return (
        f'<div class="axis">{escaped(f"Rows are {picture.y_label}, and columns {picture.x_label}.")}</div>'
        f'<div style="padding: {24 if lying else margin}px 1px 8px {margin}px; min-width: {12 * size}px">'
        f"{_svg(parts, size * height, picture.title)}</div>"
        f"{_legend([('■', _HEAT, f'a stronger colour is a larger {picture.colour_label}')])}"
    )
