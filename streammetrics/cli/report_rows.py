"""The part of a report that says where the model fails: the slices that are really worse, and the worst rows."""

from dataclasses import replace
from typing import Any

from ..compose.slice_views import slice_table
from ..compose.tasks import leading_keys
from ..present import Block, labels
from .evidence import Evidence


def failures(whole: Any, overall: Any, evidence: Evidence | None, metric: str | None, level: float) -> list[Block]:
    blocks: list[Block] = []
    if evidence and evidence.worst_queries:
        ids, members = zip(*evidence.worst_queries, strict=True)
        keys = [*dict.fromkeys([metric or leading_keys(overall)[0], *leading_keys(overall)])]
        table = slice_table(
            f"The worst queries by {keys[0]}", "query", [*zip(labels(ids), members, strict=True)], keys, None
        )
        blocks.append(
            replace(table, header=["query", *keys], rows=[[row[0], *row[2:]] for row in table.rows], prominent=True)
        )
    return blocks
