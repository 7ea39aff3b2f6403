"""The CPU time and memory of the live page, in a fresh process, beside those for an empty monitor."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from .alerts import fill, made
from .harness import Row

PAGE = """
import argparse, json, sys, time
from streammetrics.cli import serve
from streammetrics.cli.live import Place
from streammetrics.cli.served import Served

serve.add_parser((parser := argparse.ArgumentParser()).add_subparsers())
args = parser.parse_args(["serve", sys.argv[1], "--alert", "accuracy<0.9"])
args.refresh = 0  # so that no page is served twice
served, place = Served(args), Place(sys.argv[2])
page, first = served.page(place), time.process_time()
served.page(place)
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([first, time.process_time() - first, peak / 1024, "<title>FIRING" in page]))
"""


def drawn(path, length=""):
    """The CPU seconds from the start of a process to its first page, those of its second, its MB, and if it fires."""
    return min(json.loads(subprocess.check_output([sys.executable, "-c", PAGE, path, length])) for _ in range(2))


def first_pages(full, empty):
    least = drawn(empty)[0]
    for name, length in {"the first page": "", "the first page of the whole range": "all"}.items():
        first, second, megabytes, fires = drawn(full, length)
        assert fires
        missed = " MISSED" if not length and (first > 5 * least or megabytes > 1000) else ""
        note = f"CPU, {first / least:.1f} times an empty monitor's, {megabytes:.0f} MB{missed}; next {second:.2g} s"
        yield Row(f"{name}, 200 groups for 30 days", first, note=note)


def run():
    with tempfile.TemporaryDirectory() as folder:
        full, empty = Path(folder) / "full.db", Path(folder) / "empty.db"
        with made(full) as monitor, made(empty):
            fill(monitor, 30, 200)
        yield from first_pages(full, empty)
