import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import streammetrics as sm
from streammetrics import present
from streammetrics.core.showing import sections

from .conftest import AS_SHOWN


def test_in_a_browser_labels_stay_text_and_nothing_is_fetched(odd, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    (path := tmp_path / "page.html").write_text(present.page("<i>Title", sections(odd)), encoding="utf-8")
    with playwright.sync_playwright() as driver:
        page, requests = driver.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert page.title() == "<i>Title" and not page.locator("script, b, i").count()
        assert set(AS_SHOWN) <= set(page.locator("td").all_inner_texts())
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def test_notebooks_get_escaped_tables(odd):
    html = odd._repr_html_()
    assert "<table>" in html and "&lt;b&gt;x&lt;/b&gt;" in html
    assert "<script" not in html and "<style" not in html


def test_a_page_reloads_only_when_asked():
    assert '<meta http-equiv="refresh" content="5">' in present.page("", [], refresh=5)
    assert "refresh" not in present.page("", [])


def test_threads_draw_the_same_page_and_leave_pyplot_alone(pyplot):
    blocks = sections(sm.ConfusionMatrix().update([0, 1], [0, 1]))
    with ThreadPoolExecutor(3) as pool:
        [page] = set(pool.map(lambda _: present.page("", blocks), range(3)))
    assert "data:image/png" in page and not pyplot.get_fignums()


def test_without_matplotlib_the_page_has_tables_and_plot_names_the_extra():
    program = """
import sys; sys.modules["matplotlib"] = None
import streammetrics as sm
matrix = sm.ConfusionMatrix().update([0, 1], [0, 1])
print(sm.present.page("", sm.core.showing.sections(matrix)))
matrix.plot()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "<table>" in done.stdout and "streammetrics[plot]" in done.stdout
    assert "streammetrics[plot]" in done.stderr
