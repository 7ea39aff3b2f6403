"""The script of the live page, in a browser."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from streammetrics.cli.live.document import document
from streammetrics.present import Banner, Fold, Grid, Link, Note


def page_of(title, order, news=()):
    groups = Grid(
        f"groups up to {len(title)}:00", ["group", "rows"], [[Link(name, f"?{name}"), len(title)] for name in order]
    )
    tables = [Grid(f"table {letter}", ["n"], [[1]] * 9) for letter in "abcdefgh"]
    return document(title, [*news, *tables, groups, Fold("more", [Note(title)]), *tables], title, 1)


def test_a_refresh_keeps_the_place_selection_and_focus_and_says_when_it_fails():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    answer = [200, "text/html", page_of("First", ["north", "south", "west"])]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(answer[0])
            self.send_header("Content-Type", answer[1])
            self.end_headers()
            self.wfile.write(answer[2].encode())

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=chromium) as browser,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = browser.new_page(viewport={"width": 390, "height": 600})
        try:
            page.goto(f"http://127.0.0.1:{server.server_port}/")
            page.get_by_text("more").click()
            west, caption = page.get_by_role("link", name="west"), page.get_by_text("groups up to")
            west.focus()
            west.evaluate("link => getSelection().setBaseAndExtent(link.firstChild, 1, link.firstChild, 4)")
            top = caption.bounding_box()["y"]
            answer[2] = page_of("Second", ["west", "north", "south"], [Banner("firing", "news " * 99, "bad")])
            page.get_by_role("heading", name="Second").wait_for()
            assert page.title() == "Second" and abs(caption.bounding_box()["y"] - top) <= 1
            assert page.evaluate("[String(getSelection()), document.activeElement.textContent]") == ["est", "west"]
            assert page.locator("td a").all_inner_texts() == ["west", "north", "south"]
            assert page.locator("details[open] p").inner_text() == "Second" and caption.inner_text().endswith("6:00")
            answer[:] = 500, "text/plain", "<b>gone"
            page.get_by_text("<b>gone").wait_for()
            assert page.title() == "OUT OF DATE: Second" and caption.count()
        finally:
            server.shutdown()


def test_a_page_reloads_only_when_asked():
    assert '<meta http-equiv="refresh" content="5">' in document("", [], "", 5)
    assert "<script" not in document("", [], "", None)
