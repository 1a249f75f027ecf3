"""The HTML report in headless Chromium. Set SCREENSHOTS to a folder to keep pictures of it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

HEADER = "id,lower,upper,size,offset\n"
SMALL = HEADER + "bottom,0,4,4096,0\nearly,0,2,2048,4096\nlate,2,4,4096,4096\n"
RED, AMBER = (217, 45, 32), (245, 162, 9)
COUNT_PIXELS = """([r, g, b]) => {
  const canvas = document.getElementById("plan");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let count = 0;
  for (let i = 0; i < data.length; i += 4)
    count += Math.abs(data[i] - r) + Math.abs(data[i + 1] - g) + Math.abs(data[i + 2] - b) < 12;
  return count;
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path, request):
    page = browser.new_page(viewport={"width": 1360, "height": 800})
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("request", lambda sent: requests.append(sent.url))
    report = tmp_path / "report.html"

    def open_report(csv, command, *options, status=0):
        (tmp_path / "in.csv").write_text(csv, encoding="utf-8")
        line = [os.environ["TENPOOL"], command, tmp_path / "in.csv", "--report", report]
        done = subprocess.run(
            [*line, "--effort", "fast", *options], check=False, capture_output=True
        )
        assert done.returncode == status, done.stderr
        page.goto(report.as_uri())
        settle(page)
        return page

    yield open_report
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{request.node.name}.png")
    page.close()
    assert errors == []
    assert requests == [report.as_uri()]


def settle(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def point(page, across, down, canvas="#plan"):
    """Move the pointer to a share of a canvas's width and height."""
    settle(page)
    box = page.locator(canvas).bounding_box()
    page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])


def hovered(page, across, down):
    point(page, across, down)
    name = page.locator("#tooltip h2")
    return name.text_content() if name.is_visible() else None


def pixels(page, colour):
    settle(page)
    return page.evaluate(COUNT_PIXELS, colour)


def test_hover_finds_each_buffer_where_the_plan_put_it(show):
    page = show(SMALL, "verify")
    spots = [(0.3, 0.8), (0.3, 0.4), (0.3, 0.15), (0.8, 0.15)]
    assert [hovered(page, *spot) for spot in spots] == ["bottom", "early", None, "late"]
    expect(page.locator("#tooltip")).to_contain_text("2..4")
    assert pixels(page, RED) == 0


def test_the_peak_is_listed_and_the_curve_chooses_another_step(show):
    page = show(SMALL, "verify")
    expect(page.locator("#live bdi")).to_have_text(["bottom", "late"])
    point(page, 0.2, 0.5, "#curve")
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#live bdi")).to_have_text(["bottom", "early"])


def test_zoom_pan_and_reset(show):
    page = show(SMALL, "verify")
    point(page, 0.9, 0.2)
    page.mouse.wheel(0, -500)
    settle(page)
    assert hovered(page, 0.3, 0.4) == "late"
    point(page, 0.9, 0.9)
    page.mouse.down()
    point(page, 0.9, 0.1)
    page.mouse.up()
    assert hovered(page, 0.7, 0.8) == "bottom"
    page.click("#reset")
    assert hovered(page, 0.3, 0.4) == "early"


def test_overlaps_are_listed_and_red(show):
    page = show(SMALL + "intruder,1,3,1024,5000\n", "verify", status=1)
    expect(page.locator("#faults .row")).to_have_count(2)
    assert pixels(page, RED) > 10_000
    page.click("#faults .row")
    expect(page.locator("#selected")).to_contain_text("`early` overlaps `intruder`")


def test_what_does_not_fit_is_listed_and_red(show):
    page = show(SMALL, "plan", "--unpin", "--capacity", "7KiB", status=3)
    expect(page.locator("#verdict")).to_contain_text("does not fit")
    expect(page.locator("#faults bdi")).to_have_text(["bottom", "late"])
    assert pixels(page, RED) > 10_000


def test_each_memory_has_its_own_picture(show):
    csv = "id,lower,upper,size,memory\nfast,0,2,64,sram\nslow,0,2,4096,dram\n"
    page = show(csv, "plan", "--memory", "sram=100", "--memory", "dram")
    assert hovered(page, 0.5, 0.8) == "fast"
    page.select_option("#memory", label="dram")
    assert hovered(page, 0.5, 0.7) == "slow"


def test_names_stay_text(show):
    name = "</script><img src=x onerror=alert(1)><!--<script>&amp; 名"
    page = show(f"{HEADER}{name},0,2,64,0\n", "verify")
    assert hovered(page, 0.5, 0.5) == name
    assert page.locator("img").count() == 0


def test_an_empty_problem(show):
    expect(show(HEADER, "plan").locator("#count")).to_have_text("0 buffers")


def test_search_among_100000_buffers(show):
    rows = (f"t{i},{i},{i + 2 + i * 7 % 900},{64 * (1 + i % 97)},\n" for i in range(100_000))
    page = show(HEADER + "".join(rows), "plan")
    assert pixels(page, AMBER) == 0
    page.fill("#search", "T7654")
    expect(page.locator("#matches h2")).to_contain_text("11 matches")
    assert pixels(page, AMBER) > 0
    page.press("#search", "Enter")
    assert hovered(page, 0.53, 0.5) == "t7654"
    assert page.locator("*").count() < 1000
