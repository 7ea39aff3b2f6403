"""The examples in the manual, the docstrings and the quickstart all run."""

import doctest
import inspect
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import streammetrics as sm
from streammetrics import monitor
from streammetrics.compose.comparison import Comparison
from streammetrics.extend import RowMetric
from streammetrics.inputs.settings import DEFAULTS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ENGINES = ("torch", "lightning", "transformers", "dask", "pyspark", "jax", "keras", "xgboost", "mlflow")


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M))


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    code = code_of(page)
    for engine in ENGINES:
        is_used = re.search(rf"^\s*(import|from) (streammetrics\.integrations\.)?{engine}\b", code, re.M)
        if is_used and find_spec(engine) is None:  # an import would start Keras on a backend that may be missing
            pytest.skip(f"needs {engine}")
    (tmp_path / "page.py").write_text(code)
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "KERAS_HOME": str(tmp_path)}
    environment.pop("MLFLOW_TRACKING_URI", None)
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def public_callables():
    yield from ((name, thing) for name, thing in vars(Comparison).items() if not name.startswith("_"))
    for name, thing in [(name, getattr(module, name)) for module in (sm, monitor) for name in module.__all__]:
        is_class = inspect.isclass(thing)
        yield name, None if is_class and issubclass(thing, Exception) else thing
        if is_class and not issubclass(thing, Exception | tuple):
            members = ((member, getattr(thing, member)) for member in dir(thing) if not member.startswith("_"))
            members = (pair for pair in members if not hasattr(RowMetric, pair[0]) or hasattr(sm.Accumulator, pair[0]))
            yield from ((member, value if inspect.isfunction(value) else None) for member, value in members)


def test_the_reference_names_everything_public_with_its_arguments():
    lines = [set(re.findall(r"\w+", line)) for line in (ROOT / "docs" / "api.md").read_text().splitlines()]
    settings, lacking = {*DEFAULTS, "self", "non_blocking"}, set()
    for name, thing in public_callables():
        parameters = inspect.signature(thing).parameters.values() if thing else ()
        arguments = {one.name for one in parameters if one.kind is not one.VAR_KEYWORD} - settings
        if not any({name, *arguments} <= words for words in lines):
            lacking.add((name, *sorted(arguments)))
    assert sorted(lacking) == []


def is_abridged(shown, real):
    """Whether one signature is the other, but for arguments and defaults that it leaves out."""
    shown, real = ([one for one in side.parameters.values() if one.name != "self"] for side in (shown, real))
    for at, one in enumerate(shown):
        twins = real[at : at + 1] if one.kind is one.POSITIONAL_OR_KEYWORD else real
        if not any(
            (twin.name, twin.kind) == (one.name, one.kind) and one.default in (twin.default, one.empty, ...)
            for twin in twins
        ):
            return False
    return True


def test_the_signatures_in_the_reference_have_the_real_order_and_defaults():
    real = [(name, inspect.signature(thing)) for name, thing in public_callables() if thing]
    # The rest are calls in the prose, or have "..." in place of some arguments.
    shown = re.findall(r"`(\w+)\(((?:[^`.]|\.\d|=\.\.\.)*)\)`", (ROOT / "docs" / "api.md").read_text())
    shown = [(name, arguments) for name, arguments in shown if name in dict(real)]
    assert len(shown) > 100
    for name, arguments in shown:
        signature = inspect.signature(eval(f"lambda {arguments}: None"))
        assert any(is_abridged(signature, one) for own, one in real if own == name), f"{name}({arguments})"


@pytest.mark.parametrize("name", [name for name in sm.__all__ if ">>>" in (getattr(sm, name).__doc__ or "")])
def test_docstrings(name):
    results = doctest.testmod(inspect.getmodule(getattr(sm, name)))
    assert results.attempted and not results.failed


def test_quickstart():
    output = subprocess.check_output([sys.executable, ROOT / "examples" / "quickstart.py"], text=True, timeout=300)
    assert "Confusion matrix" in output
    assert output.endswith("same bytes as a single pass: True\n")
