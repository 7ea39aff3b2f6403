import shutil
import subprocess
import sys
import time
from urllib.error import HTTPError
from urllib.request import Request

import pytest

from streammetrics.cli import main
from streammetrics.monitor import Monitor

from .server import PASSWORD
from .streams import START, fetch, label, predict, running, serving, stream, template

MARKUP = '<b id="bold">"a"</b>\n'


def test_the_page_in_a_browser(path):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    monitor, rows = Monitor(path, template()), stream(3000)
    with (
        serving(path, "--alert", "accuracy<0.5", "--alert", "log_loss>3", "--refresh", 1) as address,
        playwright.sync_playwright() as driver,
    ):
        assert "No prediction has met its label yet" in fetch(address)
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(90_000)
        page.goto(address)
        predict(monitor, rows)
        monitor.log_predictions(range(-50, 0), [0.9] * 50, by=MARKUP, time=START + 9000)
        monitor.log_labels([*range(-50, 0), *rows.ids[::4]], [0] * 50 + [*rows.labels[::4]])
        page.locator(".banner.bad", has_text="accuracy<0.5").wait_for()  # by its own reloading
        text, bold = page.evaluate("[document.body.innerText, !!document.getElementById('bold')]")
        title, pictures = page.title(), page.locator(".chart figcaption").all_inner_texts()

        page.set_viewport_size({"width": 390, "height": 700})
        page.get_by_role("link", name="bold").first.click()
        page.get_by_role("link", name="all", exact=True).click()
        heading = page.get_by_role("heading", name="Traffic and labels")
        heading.evaluate("heading => heading.scrollIntoView()")
        top = heading.bounding_box()["y"]
        monitor.log_predictions(-99, 0.5, by="DE", time=time.time() + 86_400 * 0.9)
        page.get_by_text("Rows are dated ahead").wait_for()  # a new banner, above the reader's place
        assert abs(heading.bounding_box()["y"] - top) < 2 and page.evaluate("document.body.scrollWidth") <= 390
        assert page.get_by_role("heading", name=f"{MARKUP!r} over time").count() == 1
    assert title.startswith("FIRING")
    covered = monitor.coverage()[-1]
    assert f"{covered.predictions:,} predictions, {covered.labelled} have a label" in text
    assert "OK log_loss>3.0" in text and "by group, worst first" in text
    assert f"Where: {MARKUP!r}." in text and not bold
    assert {"accuracy", "log_loss", "Label coverage"} <= set(pictures)


def test_it_only_reads_and_only_answers_to_local_names(path):
    with Monitor(path, template()) as monitor:
        predict(monitor, stream(100))
        label(monitor, stream(100))
    before = path.read_bytes()
    with serving(path) as address:
        assert address.startswith("http://127.0.0.1:")
        assert "streammetrics_joined_rows_total 100.0" in fetch(f"{address}metrics?x=1")
        assert fetch(f"{address}healthz").startswith("predictions_stopped: ")
        for request, status in [
            (Request(f"{address}?range=soon"), 400),
            (Request(f"{address}monitor.db"), 404),
            (Request(address, b"", method="POST"), 501),
            (Request(address, headers={"Host": "example.org"}), 403),
        ]:
            with pytest.raises(HTTPError, match=str(status)):
                fetch(request)
        assert main(["serve", str(path), "--port", address.split(":")[-1][:-1]]) == 2
        assert path.read_bytes() == before
        path.unlink()
        with pytest.raises(HTTPError, match="503"):
            fetch(f"{address}healthz")


def test_a_postgresql_monitor_is_served_and_its_password_is_not(server, capsys):
    url = server.fresh_url()
    with Monitor(url, template(), name="fraud") as monitor:
        predict(monitor, stream(100))
        label(monitor, stream(100))
    command = (sys.executable, "-m", "streammetrics", "serve", url, "--name", "fraud", "--port", 0)
    with running(*command, stdout=subprocess.PIPE) as process:
        greeting = process.stdout.readline()
        page, metrics, health = (fetch(greeting.split()[-1] + route) for route in ("", "metrics", "healthz"))
    assert "fraud" in page and "streammetrics_joined_rows_total 100.0" in metrics
    assert main(["serve", url, "--name", "other"]) == main(["serve", url.replace("postgresql:", "mysql:")]) == 2
    assert PASSWORD in url and PASSWORD not in greeting + page + metrics + health + capsys.readouterr().err


def test_mistakes_are_refused_at_the_start(path, capsys):
    assert main(["serve", str(path)]) == 2 and not path.exists()
    assert "no such monitor" in capsys.readouterr().err
    Monitor(path, template())
    assert main(["serve", str(path), "--alert", "acuracy<0.9"]) == 2
    assert "'acuracy' is not a key" in capsys.readouterr().err
