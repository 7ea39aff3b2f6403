"""Grades against scores: the device finds the head of each query's ranking, and the host scores just that."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from ..inputs.arrays.column import Array
from ..inputs.batch import Batch, RowFilter
from ..inputs.ranking.queries import Queries
from ..inputs.roles import Role
from ..inputs.settings import InputOptions
from . import device
from .records import FACTS, Grading
from .reduction import Declared, Queued, placeholder

_LEAST_SAVING = 8  # documents for each place, or the head is about as large as the query


class TopDocuments:
    """For each query, its highest scores and best grades, and sums over the tie that the head's last place is in."""

    def __init__(self, found: Array, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._empty, self._missing, self._lowest, self._relevant, self._step, *self._last_tie = found[:, :FACTS].T
        self._scores, self._hits, self._steps, self._best = np.split(found[:, FACTS:], 4, 1)

    @staticmethod
    def of(batch: Batch, reading: InputOptions, settings: Mapping[str, Any]) -> "TopDocuments | None":
        top_documents: TopDocuments | None = batch.reduced.get(_place(reading, settings))
        return top_documents

    def sieve(self, batch: Batch, reading: InputOptions) -> RowFilter:
        """Each query is checked as one of a single document, which has its faults."""
        grades = np.where(self._lowest >= 0, self._best[:, 0], self._lowest)
        scores, sieve = np.where(self._missing, math.nan, 0), RowFilter(batch, self._shape, reading, self._empty > 0)
        return Queries(sieve, grades, scores, np.arange(len(grades) + 1)).checked(reading).sieve

    def terms(self, cutoffs: Sequence[int], fallback: float, exponential: bool, capped_map: bool) -> Array:
        """What the kernel `score_queries` gives. Those of a query that is dropped mean nothing."""
        with np.errstate(all="ignore"):
            ranks, relevant, at = (
                np.arange(1, self._scores.shape[1] + 1),
                self._relevant[:, None],
                np.subtract(cutoffs, 1),
            )
            discounts, retrieved = 1 / np.log2(ranks + 1.0), self._scores > -math.inf
            place, earlier, tied, hits, gain = self._ties()
            chance = np.where(retrieved, hits / tied, 0)  # that a place holds a relevant document
            company = np.where(place > 0, place * (hits - 1) / (tied - 1), 0)
            first_if_none_yet = np.where(retrieved & (earlier == 0), np.minimum(hits / (tied - place), 1), 0)
            unseen = np.cumprod(1 - first_if_none_yet, 1)
            first_here = first_if_none_yet * np.concatenate([np.ones((len(unseen), 1)), unseen[:, :-1]], 1)
            best = self._best
            if exponential:
                best = np.where(best >= 1, 2.0**best - 1, np.expm1(best * math.log(2)))
            each = [best * discounts, np.where(retrieved, gain / tied, 0) * discounts, first_here / ranks]
            each += [chance * (earlier + 1 + company) / ranks, chance]
            ideal, dcg, mrr, precisions, found = (term.cumsum(1)[:, at] for term in each)
            ndcg = np.where(ideal > 0, np.minimum(dcg / ideal, 1), fallback)
            average = precisions / (np.minimum(relevant, cutoffs) if capped_map else relevant)
            shares = mrr, np.minimum(average, 1), found / cutoffs, np.minimum(found / relevant, 1), 1 - unseen[:, at]
        dcg = np.where(ideal == math.inf, math.inf, dcg)  # so that the caller sees the overflow
        return np.stack([ndcg, dcg, *(np.where(relevant > 0, share, fallback) for share in shares)], 2)

    def _ties(self) -> tuple[Array, Array, Array, Array, Array]:
        """For each place: its place in its tie, the hits above that tie, and the tie's size, hits and gain."""
        (queries, depth), scores = self._scores.shape, self._scores
        opens = np.concatenate([np.ones((queries, 1), bool), scores[:, 1:] != scores[:, :-1]], 1)
        tie, firsts = opens.cumsum().reshape(queries, depth) - 1, np.flatnonzero(opens)
        sums = [np.add.reduceat(values.ravel(), firsts) for values in (np.ones_like(scores), self._hits, self._steps)]
        for own, whole in zip(sums, self._last_tie, strict=True):  # the last may reach beyond the head
            own[tie[:, -1]] = whole
        tied, hits, steps = (own[tie] for own in sums)
        earlier = (self._hits.cumsum(1) - self._hits).ravel()[firsts][tie]
        return np.arange(depth) - firsts[tie] % depth, earlier, tied, hits, steps * self._step[:, None]


def _place(reading: InputOptions, settings: Mapping[str, Any]) -> tuple[str, str]:
    """In `Batch.reduced`."""
    return reading.key, f"heads {settings['k'][-1]} {settings['gain']} {settings['min_relevance']}"


@dataclass(frozen=True)
class _Graded:
    shape: tuple[int, ...]
    places: list[tuple[str, str]]
    replaces: frozenset[str]
    joins = False

    def finish(self, batch: Batch, arrays: Mapping[Hashable, Any], batches: int) -> None:
        batch.arguments |= dict.fromkeys(self.replaces, placeholder(self.shape))
        batch.reduced |= {place: TopDocuments(arrays[place], self.shape[:-1]) for place in self.places}


def queue(leaves: Sequence[Declared], grades: Any, scores: Any) -> Queued | None:
    """Both are on a device. None if no metric can do with the heads of these."""
    if grades.shape != scores.shape or not scores.ndim or grades.is_complex() or not scores.is_floating_point():
        return None
    metrics, documents = [leaf for leaf in leaves if {"y_true", "y_pred"} & leaf.roles.keys()], scores.shape[-1]
    served = [
        metric
        for metric in metrics
        if "top_documents" in (metric.needs or ())
        and metric.roles["y_true"] is Role.GRADE
        and _LEAST_SAVING * (metric.settings["k"][-1] or documents) <= documents
    ]
    if not served or scores.is_mps:  # it has no float64
        return None
    flat, results = [side.reshape(-1, documents) for side in (device.moved(grades, scores), scores)], {}
    for place, metric in {_place(metric.reading, metric.settings): metric for metric in served}.items():
        reading, settings = metric.reading, metric.settings
        grading = Grading(
            reading.from_logits, settings["gain"] == "exponential", settings["min_relevance"] or math.ulp(0)
        )
        results[place] = import_module(".plain_queries", __package__).top_documents(
            *flat, settings["k"][-1], reading.ignore, grading
        )
    replaces = frozenset(("y_true", "y_pred") if len(served) == len(metrics) else ())
    return _Graded(tuple(scores.shape), [*results], replaces), dict[Hashable, Any](results.items())
