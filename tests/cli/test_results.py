"""Gates, states, pages and the streams that results go to."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streammetrics as sm
from streammetrics.monitor import Monitor

ROWS = "y,p,g\na,a,x>1\nb,b,x>1\na,b,z\nb,b,z\n"
MARKUP = ["<b>x</b>", "[red]", "$x$", r"$\nonsense$"]
MARKUP_ROWS = "y,p,g\n" + "".join(f"{label},{label},{label}\n" for label in [*MARKUP, "\x1b[2J"])
EVAL = "eval rows --true y --pred p --by g"
COMMAND = [sys.executable, "-m", "streammetrics"]


@pytest.mark.parametrize(
    ("gates", "status"),
    [
        (["accuracy>=0.75"], 0),
        (["accuracy > 0.75"], 1),
        (["accuracy<=.75", "x>1/accuracy>=1"], 0),
        (["accuracy<1", "z/accuracy>6e-1"], 1),
        (["acuracy>0.5"], 2),
        (["accuracy"], 2),
        (["accuracy>nan"], 2),
    ],
)
def test_gates(run, gates, status):
    result = run(EVAL + "".join(f" --require '{gate}'" for gate in gates), rows=ROWS)
    assert result.status == status
    assert ("accuracy" in result.out) == (status < 2)
    assert ("Failed" in result.err) == (status == 1)


@pytest.mark.parametrize("gate", ["roc_auc>=0", "roc_auc<=1"])
def test_an_undefined_metric_fails_its_gate(run, gate):
    assert run(f"eval rows --true y --proba p --require '{gate}'", rows="y,p\n1,0.9\n").status == 1


def test_merged_shards_have_the_bytes_of_one_pass(run):
    header, *rows = ROWS.splitlines(keepends=True)
    whole = run(f"{EVAL} --save whole --json", rows=ROWS)
    for name, part in {"one": rows[:1], "two": rows[1:]}.items():
        run(f"{EVAL} --save {name}", rows=header + "".join(part))
    assert run("merge two one -o total")[:2] == (0, "")
    assert Path("total").read_bytes() == Path("whole").read_bytes()
    assert run("show total --json").metrics == whole.metrics
    assert run("show total --require 'accuracy>0.9'").status == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("merge grouped plain -o out", "plain does not merge with grouped"),
        ("merge plain ./plain -o out", "twice"),
        ("merge plain rows -o out", "rows"),
        ("show rows", "rows"),
        ("show absent", "absent: No such file"),
        ("eval absent --true y --pred p", "absent: No such file"),
    ],
)
def test_bad_states(run, command, message):
    run(f"{EVAL} --save grouped", rows=ROWS)
    run("eval rows --true y --pred p --save plain")
    result = run(command)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
    assert not Path("out").exists()


def test_one_of_a_monitors_models(run):
    with Monitor("monitor", sm.Window(sm.ConfusionMatrix(), "1h")) as monitor:
        monitor.log_predictions([1, 2], [1, 1], model="old")
        monitor.log_predictions([1, 2], [1, 0], model="new")
        monitor.log_labels([1, 2], [1, 0])
    assert "Pass --model with one of" in run("show monitor").err
    assert run("show monitor --model old --json --save state").metrics["accuracy"] == 0.5
    assert run("merge monitor state --model new -o both").status == 0
    assert run("show both --json").metrics["accuracy"] == 0.75
    assert "leave it out" in run("show both --model new").err


def test_labels_stay_text_in_the_terminal(run):
    out = run(EVAL, rows=MARKUP_ROWS).out
    assert all(label in out for label in MARKUP)
    assert "\x1b" not in out


def test_the_page_in_a_browser(run):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    assert run(f"{EVAL} --html page.html", rows=MARKUP_ROWS).status == 0
    address, fetched = Path("page.html").resolve().as_uri(), []
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page()
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(address)
        assert set(MARKUP) <= set(page.locator("td").all_inner_texts())
        assert page.locator("b").count() == 0
        assert "95% interval" in page.inner_text("body")
        assert page.locator("svg text").count()
    assert [url for url in fetched if not url.startswith("data:")] == [address]


def test_a_pipe_in_and_only_results_out():
    rows = gzip.compress(b"Title\ny,p\n1,1\n0,1\n")
    arguments = ["eval", "-", "--true", "y", "--pred", "p", "--json", "--require", "accuracy>0.9"]
    done = subprocess.run(COMMAND + arguments, input=rows, capture_output=True)
    assert (done.returncode, json.loads(done.stdout)["accuracy"]) == (1, 0.5)
    assert done.stderr.decode().splitlines() == [
        "standard input: skipped 1 title line.",
        "Failed: accuracy>0.9, since it is 0.5.",
    ]


def test_a_progress_bar_on_a_terminal_and_a_closed_pipe(tmp_path):
    termios = pytest.importorskip("termios")
    (tmp_path / "rows").write_text(ROWS)
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with subprocess.Popen(COMMAND + EVAL.split(), cwd=tmp_path, stdout=subprocess.PIPE, stderr=terminal) as process:
        process.stdout.close()
    shown = os.read(screen, 10_000)
    os.close(screen)
    os.close(terminal)
    assert process.returncode == 0
    assert b"0%|" in shown
    assert b"Error" not in shown
