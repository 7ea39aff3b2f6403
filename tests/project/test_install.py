"""The package as users get it: from a wheel, away from the checkout, with only what it depends on."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import streammetrics as sm

ROOT = Path(__file__).parents[2]
ONLY_THE_CORE = """
import sys

class Absent:
    def find_spec(self, name, path=None, target=None):
        top = name.partition(".")[0]
        if top not in {"numpy", "numba", "llvmlite", "streammetrics", *sys.stdlib_module_names} and top[0] != "_":
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, Absent())
import streammetrics as sm
"""
WORK = "print(sm.__file__, round(sm.LogLoss().update([0], [[0.5, 0.3, 0.2]]).perplexity(), 9))"


def python(code, cwd, **environment):
    inherited = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name and "NUMBA" not in name}
    command = [sys.executable, "-c", ONLY_THE_CORE + code]
    done = subprocess.run(command, cwd=cwd, env=inherited | environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "streammetrics", source / "streammetrics", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    return next((source / "dist").glob("*.whl"))


@pytest.fixture
def site(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    return tmp_path / "site"


def test_the_wheel_works_and_keeps_its_kernels(site):
    assert (site / "streammetrics" / "py.typed").exists()
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"streammetrics"}
    cache, installed = {"XDG_CACHE_HOME": str(site.parent / "cache")}, set(site.rglob("*"))
    assert python(WORK, site, **cache, PYTHONDONTWRITEBYTECODE="1") == f"{site / 'streammetrics' / '__init__.py'} 2.0"
    assert set(site.rglob("*")) == installed
    cached = {path: path.stat().st_mtime_ns for path in site.parent.rglob("*.nbc")}
    assert python(WORK, site, **cache).endswith(" 2.0")
    assert cached == {path: path.stat().st_mtime_ns for path in site.parent.rglob("*.nbc")} != {}

    for path in cached:  # as a crash can leave them
        path.write_bytes(path.read_bytes()[:100])
    assert python("print(sm.Mean().update(2.0).mean())", site, **cache) == "2.0"


def test_it_works_where_no_cache_can_be_written(site):
    # A file where the folder would have to be stops root too, as permissions would not.
    (blocked := site.parent / "file").touch()
    assert python("print(sm.Mean().update(2.0).mean())", site, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == "2.0"
    assert not list(site.parent.rglob("*.nbc"))


def test_an_upgraded_zip_gets_its_new_kernels(wheel, tmp_path):
    def total(change):
        with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(tmp_path / "package.zip", "w") as new:
            for item in old.infolist():
                new.writestr(item, change(old.read(item)))
        places = {"PYTHONPATH": str(tmp_path / "package.zip"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
        return python("print('zip' in sm.__file__, sm.Mean().update(2.0).total())", tmp_path, **places)

    assert total(lambda source: source) == "True 2.0"
    assert (
        total(lambda source: source.replace(b"value = values[term, row]", b"value = -values[term, row]")) == "True -2.0"
    )


def test_without_the_compiler_it_says_why_it_cannot_work():
    code = "try: sm.Mean().update(2.0)\nexcept ImportError as error: print(error)"
    assert "NUMBA_DISABLE_JIT" in python(code, ROOT, NUMBA_DISABLE_JIT="1")


def test_loading_merging_and_reading_do_not_import_numba(tmp_path):
    metrics = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.Curves(max_bins=2), sm.Calibration(), sm.Ranking())
    sm.GroupBy(metrics).update([0, 1, 1], [[0.6, 0.4], [0.3, 0.7], [0.8, 0.2]], by="a").save(tmp_path / "state")
    code = "total = sm.load('state') + sm.load('state'); total.report(); print(total.count, 'numba' in sys.modules)"
    assert python(code, tmp_path, PYTHONPATH=str(ROOT)) == "6 False"


@pytest.mark.parametrize(
    ("call", "extra"),
    [
        ("sm.ConfusionMatrix().update(1, 1).plot()", "plot"),
        ("sm.GroupBy(sm.Mean()).to_frame()", "pandas"),
        ("sm.evaluate('pyproject.toml', sm.ConfusionMatrix(), y_true='a', y_pred='b')", "files"),
        ("import streammetrics.integrations.torch", "torch"),
        ("from streammetrics.integrations.prometheus import Collector; Collector(sm.Mean())", "prometheus"),
    ],
)
def test_a_missing_extra_is_named(call, extra):
    assert f"streammetrics[{extra}]" in python(f"try: {call}\nexcept ImportError as error: print(error)", ROOT)


@pytest.mark.parametrize(
    ("environment", "threads"),
    [
        ({"STREAMMETRICS_NUM_THREADS": "5", "OMP_NUM_THREADS": "3"}, 5),
        ({"OMP_NUM_THREADS": "3,1"}, 3),
        ({"OMP_NUM_THREADS": "many"}, 1),
    ],
)
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_default_threads(environment, threads):
    code = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); print(sm.get_num_threads())"
    assert python(code, ROOT, **environment) == str(threads)
