"""`python -m bench [SUITE ...]` prints a Markdown table. Each suite is a module whose `run()` yields rows."""

import argparse
import compileall
import platform
from importlib import import_module
from importlib.metadata import version

import streammetrics as sm

from .harness import HEADER

SUITES = (
    "labels",
    "scores",
    "steps",
    "cells",
    "released",
    "ranking",
    "tables",
    "sequences",
    "startup",
    "scaling",
    "threads",
    "files",
    "clusters",
    "monitor",
    "alerts",
    "live",
    "coverage",
    "comparing",
    "slices",
    "compiled",
    "gpu",
)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; all by default")
    chosen = parser.parse_args().suites or SUITES
    if unknown := set(chosen) - set(SUITES):
        parser.error(f"there is no suite {min(unknown)!r}")
    compileall.compile_dir(sm.__path__[0], quiet=1)  # as installing does, and has done for the peers
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "scikit-learn", "torch"))
    print(f"{platform.machine()}, {sm.get_num_threads()} threads, Python {platform.python_version()}, {libraries}\n")
    print(HEADER)
    for suite in chosen:
        for row in import_module(f"bench.{suite}").run():
            print(row, flush=True)


if __name__ == "__main__":
    main()
