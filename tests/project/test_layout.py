"""The shape of the package, which docs/architecture.md describes."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import streammetrics as sm

ROOT = Path(sm.__file__).parents[1]
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text())
    for path in ROOT.glob("streammetrics/**/*.py")
}


def imported_by(module):
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            for alias in node.names:
                names = (f"{source}.{alias.name}", f"{source}.{alias.name}.__init__", source, f"{source}.__init__")
                yield from [name for name in names if name in TREES][:1]


def test_no_files_import_each_other_in_a_circle():
    graph = {module: set(imported_by(module)) for module in TREES}
    assert "streammetrics.core.metric" in graph["streammetrics.metrics.mean"]
    assert len(list(TopologicalSorter(graph).static_order())) == len(TREES)


def test_each_metric_has_a_file_or_a_package_of_its_own():
    modules = {name.removesuffix(".__init__") for name in TREES if name.startswith("streammetrics.metrics.")}
    for module in (name for name in modules if name.count(".") == 2 and not name.endswith("class_reads")):
        own = [kind for kind in vars(import_module(module)).values() if getattr(kind, "__module__", "") == module]
        assert sum(isinstance(kind, type) and issubclass(kind, sm.Accumulator) for kind in own) == 1, module


def test_each_class_name_has_one_meaning():
    uses = Counter(node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name in uses if uses[name] > 1 and not name.startswith("_")] == []
