"""The report's plots, lists and controls."""

import pytest
from pages import AMBER, HEADER, RED, SMALL, detail, hovered, labels, pixels, point, rows, settle
from playwright.sync_api import expect

NAMESAKES = "id,lower,upper,size\nconv10,0,2,300\nconv1,0,2,100\nconv12,0,2,900\nrelu,0,2,50\n"
PHONE = {"size": (390, 760), "has_touch": True, "is_mobile": True}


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
    lines = (f"t{i},{i},{i + 2 + i * 7 % 900},{64 * (1 + i % 97)},\n" for i in range(100_000))
    page = show(HEADER + "".join(lines), "plan")
    assert pixels(page, AMBER) == 0
    page.fill("#search", "T7654")
    expect(page.locator("#matches h2")).to_contain_text("11 matches")
    assert pixels(page, AMBER) > 0
    page.press("#search", "Enter")
    assert hovered(page, 0.53, 0.5) == "t7654"
    assert page.locator("*").count() < 1000


def test_the_exact_name_is_first_and_enter_follows_the_list(show):
    page = show(NAMESAKES, "plan")
    selected = page.locator("#selected h2")
    page.fill("#search", "CONV1")
    expect(page.locator("#matches bdi")).to_have_text(["conv1", "conv12", "conv10"])
    for key, name in [("Enter", "conv1"), ("Enter", "conv12"), ("Enter", "conv10")]:
        page.press("#search", key)
        expect(selected).to_have_text(name)
    page.press("#search", "Shift+Enter")
    expect(selected).to_have_text("conv12")
    page.fill("#search", "conv")
    page.press("#search", "Enter")
    expect(selected).to_have_text("conv12")
    expect(page.locator("#matches [aria-current] bdi")).to_have_text("conv12")


def test_the_keyboard_leaves_the_search_and_moves_between_steps(show):
    page = show(SMALL, "verify")
    for key in ["/", "l", "Escape"]:
        page.keyboard.press(key)
    expect(page.locator("#search")).to_have_value("l")
    for key, step in [("[", 0), ("[", 0), ("]", 2), ("[", 0), ("p", 2)]:
        page.keyboard.press(key)
        expect(page.locator("#step")).to_contain_text(f"Step {step} ")
    for key in ["/", "ArrowDown", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#selected h2")).to_have_text("early")
    for key in ["Escape", "Escape", "["]:
        page.keyboard.press(key)
    expect(page.locator("#live bdi")).to_have_text(["bottom", "early"])
    expect(page.locator("#live")).to_be_visible()


@pytest.mark.parametrize("size", [(1360, 800), (700, 1400)])
def test_selecting_a_row_moves_no_list(show, size):
    page = show(HEADER + "".join(f"b{i},0,2,64,{64 * i}\n" for i in range(99)), "verify", size=size)
    row = page.locator("#live .row").nth(1)
    row.scroll_into_view_if_needed()
    before = [row.bounding_box(), page.locator("#live").bounding_box()]
    row.click()
    expect(page.locator("#selected h2")).to_have_text("b1")
    assert [row.bounding_box(), page.locator("#live").bounding_box()] == before


def test_every_column_is_shown(show):
    titles, cells = (",".join(f"{letter}{i}" for i in range(40)) for letter in "cv")
    page = show(f"id,lower,upper,size,{titles}\na,0,1,8,{cells}\n", "plan")
    assert hovered(page, 0.5, 0.5) == "a"
    expect(page.locator("#tooltip")).to_contain_text("click for 31 more")
    page.click("#live .row")
    expect(detail(page, "c39")).to_have_text("v39")


def test_a_window_is_listed_at_its_own_size(show):
    page = show("id,lower,upper,size,gaps\nbig,0,3,4096,1-2@0:100\nother,1,2,8192,\n", "plan")
    assert rows(page, "live") == [("other", "8.00 KiB"), ("big", "100 B")]


def test_labels_are_cut_between_emoji(show):
    family = "👨‍👩‍👧‍👦"
    lines = (f"{'x' * i}{family * 60},{i},{i + 1},64,0\n" for i in range(9))
    page = show(HEADER + "".join(lines), "verify")
    cut = [text for text in labels(page, lambda: page.click("#reset")) if not text.isascii()]
    assert len(cut) == 9
    assert all(family in text and text.replace(family, "").lstrip("x") == "…" for text in cut)


@pytest.mark.parametrize("size", [(900, 420), (360, 500)])
def test_a_small_window_clips_nothing_of_the_summary(show, size):
    memories = [word for i in range(12) for word in ["--memory", f"bank{i}=1KiB"]]
    page = show(NAMESAKES, "plan", *memories, size=size)
    last, plots = (page.locator(part).last.bounding_box() for part in ["#facts > div", "#plots"])
    assert last["y"] + last["height"] <= plots["y"]
    assert page.evaluate("document.documentElement.scrollWidth") <= size[0]
    assert page.locator("#plan").bounding_box()["height"] >= 200


def test_on_a_phone_details_open_on_the_screen(show):
    page = show(SMALL, "verify", **PHONE)
    box = page.locator("#plan").bounding_box()
    page.touchscreen.tap(box["x"] + 0.8 * box["width"], box["y"] + 0.2 * box["height"])
    expect(page.locator("#selected h2")).to_have_text("late")
    expect(page.locator("#selected")).to_be_in_viewport(ratio=0.99)
    page.tap("#close")
    expect(page.locator("#selected")).not_to_be_in_viewport()


def test_pinching_zooms(show):
    page = show(SMALL, "verify", **PHONE)
    assert hovered(page, 0.4, 0.4) == "early"
    box, touches = page.locator("#plan").bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + 0.8 * box["width"], box["y"] + 0.3 * box["height"]
    for phase, spread in [("Start", 10), ("Move", 30), ("Move", 60), ("End", None)]:
        fingers = [{"x": x, "y": y + side * spread, "id": side + 1} for side in [-1, 1] if spread]
        touches.send("Input.dispatchTouchEvent", {"type": f"touch{phase}", "touchPoints": fingers})
        settle(page)
    assert hovered(page, 0.4, 0.4) == "late"
