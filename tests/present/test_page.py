"""Pages, as a browser shows them."""

import datetime as dt
import math
import re
import shutil
import subprocess
import sys
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import streammetrics as sm
from streammetrics import present
from streammetrics.core.showing import sections
from streammetrics.present import Banner, Dots, Grid, Heading, Lines, Link, Mark, Menu, Series
from streammetrics.present.axes import number_axis, time_axis

from .conftest import AS_SHOWN, ODD_LABELS

# Whatever shows text and is cut by the screen, by its figure or by its own box.
CUT = """[...document.querySelectorAll("td, svg text, dd, .dots bdi")].filter(one => {
  const box = one.getBoundingClientRect(), frame = one.closest("figure").getBoundingClientRect();
  const spills = one.tagName == "TD" && one.scrollWidth > one.clientWidth + 1;
  return box.width && (spills || box.left < frame.left || box.right > Math.min(frame.right, innerWidth));
}).map(one => one.textContent)"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        yield browser


def test_labels_stay_text_and_nothing_is_fetched(browser, odd, tmp_path):
    name, link = ODD_LABELS[-1], Link(ODD_LABELS[-1], '?a="><b>')
    blocks = [Banner(name, name, "bad", name, link.href), Heading(name, link.href), Menu(name, [link])]
    blocks += [Grid(name, [name], [[link]]), Lines(name, name, name, [Series(name, [1], [1])], bounds=[Mark(1, name)])]
    blocks += [present.Headline(name, name, name, name), present.Facts(name, [(name, name)]), *sections(odd)]
    (path := tmp_path / "page.html").write_text(present.page("<i>Title", blocks, tab="<i>Tab"), encoding="utf-8")
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert page.title() == "<i>Tab" and not page.locator("script, b, i").count()
    assert set(AS_SHOWN) <= set(page.locator("td").all_inner_texts())
    assert set(AS_SHOWN) <= set(page.locator("svg text title").all_text_contents())
    assert [one.get_attribute("href") for one in page.locator("a").all()] == [link.href] * 4
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def test_nothing_is_cut_or_tiny_at_any_width(browser, odd):
    rng = np.random.default_rng(0)
    amounts = sm.Window(sm.GroupBy(sm.Regression()), "1h")
    amounts.update(
        *rng.normal(size=(2, 99)) * 1e5, by=rng.choice(["x" * 80, "مصر", "日本"], 99), time=range(0, 9900, 100)
    )
    page = browser.new_page()
    page.set_content(present.page("Widths", [*sections(odd), *sections(amounts)]))
    for width in (390, 600, 820, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(CUT) == [] and page.evaluate("document.documentElement.scrollWidth") == width
        scales = (
            "[...document.querySelectorAll('svg text')].map(one => one.getScreenCTM()).map(m => m.a ** 2 + m.b ** 2)"
        )
        assert min(page.evaluate(scales)) == pytest.approx(1)
        assert min(page.evaluate("[...document.querySelectorAll('.dots svg')].map(one => one.clientHeight)")) > 0


def test_undefined_values_are_gaps_and_never_nan():
    window = sm.Window(sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.Curves()), "1m")
    window.update([1, 1, 0, 1, 1, 0], [0.9, 0.9, 0.1, 0.9, 0.9, 0.1], time=range(0, 360, 60))
    picture = window._picture_of("recall", 0.95)
    np.testing.assert_equal(picture.series[0].values, [1, 1, math.nan, 1, 1, math.nan])
    html = present.fragment([picture])
    assert re.search(r'd="(M[\d. ]+L[\d. ]+){2}"', html) and max(map(float, re.findall(r'end">(.*?)<', html))) == 1
    for shown in (window, window.empty(), sm.GroupBy(sm.Regression()).update([1], [1], by="a")):
        assert not re.search(r"\bnan\b", present.page("", sections(shown)), re.I)


def test_bounds_and_onsets_are_drawn(pyplot):
    times = [dt.datetime(2025, 1, day, tzinfo=dt.UTC) for day in (1, 2, 3)]
    marks = {"bounds": [Mark(0.5, "bound")], "onsets": [Mark(times[1], "since")], "limits": (0.5, 1)}
    picture = Lines("", "", "", [Series("", [1, 0.9, 0.8], times)], **marks)
    dashed = re.findall(r"<line ([^>]*) stroke=[^>]*dasharray", present.fragment([picture]))
    assert dashed == ['x2="100%" y1="100.00%" y2="100.00%"', 'x1="50.00%" x2="50.00%" y2="100%"']
    ax = present.draw([picture])
    assert ax.get_ylim() == (0.5, 1) and [text.get_text() for text in ax.get_legend().get_texts()] == ["bound", "since"]


@pytest.mark.parametrize("scale", [0, 5e-324, 1e-200, 1e-7, 1, 12345, 1e15, 1e299, math.inf])
@pytest.mark.parametrize("spread", [0, 1e-15, 1e-6, 0.3, 5])
def test_an_axis_has_distinct_ticks_within_its_limits(scale, spread):
    values = [scale, scale * (1 - spread)]
    for limits in ((0, 1), (-math.inf, 1), (-math.inf, math.inf)):
        axis = number_axis([values], limits)
        assert limits[0] <= axis.low < axis.high <= limits[1]
        assert 0 < len({text for _, text in axis.ticks}) == len(axis.ticks) <= 6
    assert "nan" not in present.fragment([Dots("", "", ["a", "b"], [Series("", values)])])


def test_any_span_of_time_has_a_few_ticks():
    for span in [0, *np.geomspace(0.01, 3e10, 300)]:
        assert 1 <= len(time_axis([[1.7e9, 1.7e9 + span]]).ticks) <= 6


def test_notebooks_get_escaped_tables(odd):
    html = odd._repr_html_()
    assert "<table>" in html and "&lt;b&gt;x&lt;/b&gt;" in html
    assert "<script" not in html and "<style" not in html


def test_without_matplotlib_the_page_has_charts_and_plot_names_the_extra():
    program = """
import sys; sys.modules["matplotlib"] = None
import streammetrics as sm
matrix = sm.ConfusionMatrix().update([0, 1], [0, 1])
print(sm.present.page("", sm.core.showing.sections(matrix)).encode())
matrix.plot()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "<table>" in done.stdout and "<svg" in done.stdout
    assert done.returncode == 1 and re.match(r"ImportError: .*streammetrics\[plot]", done.stderr.splitlines()[-1])


def test_dark_pages_are_legible_and_paper_is_light_with_its_folds_open(browser, odd):
    def brightness(selector, style):
        colour = page.locator(selector).first.evaluate(f"one => getComputedStyle(one).{style}")
        return sum(map(float, re.findall(r"[\d.]+", colour)[:3])) / 3

    page = browser.new_page(color_scheme="dark")
    page.set_content(present.page("", [*sections(odd), present.Fold("More", [present.Note("folded")])]))
    folded = "[...document.querySelectorAll('details p')].every(one => one.checkVisibility())"
    assert brightness("figure", "backgroundColor") < 50 and not page.evaluate(folded)
    assert min(brightness("td", "color"), brightness("svg text", "fill"), brightness("svg path", "stroke")) > 150
    page.emulate_media(media="print")
    assert brightness("figure", "backgroundColor") > 250 and brightness("td", "color") < 50 and page.evaluate(folded)


def test_a_time_axis_follows_the_clock_of_its_zone():
    zone = ZoneInfo("Europe/Berlin")
    days = [dt.datetime(2025, 3, day, tzinfo=zone).timestamp() for day in (29, 30, 31)]
    ticks = time_axis([[days[0], days[-1] + 2 * 86_400]], zone).ticks
    assert ticks[:3] == list(zip(days, ["29 Mar\n2025", "30 Mar", "31 Mar"], strict=True))
