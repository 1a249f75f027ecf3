"""The questions that people open a report with: which line, which layer, what, and where."""

import csv
import json
import pickle
from collections import Counter
from pathlib import Path

import onnx
import pytest
from pages import HEADER, RED, detail, fact, hovered, labels, pixels, rows
from playwright.sync_api import expect

ROOT = Path(__file__).parents[2]
WAKE_WORDS = ROOT.parent / "shared/tflite/vww_96_int8.tflite"
RESIDUAL = ROOT / "tests/models/data/residual.onnx"
PACKAGES = "/opt/env/lib/python3.12/site-packages"
LIBRARY = [
    ("??", 0, "at::native::empty_cuda"),
    ("/usr/include/c++/11/functional", 590, "operator()"),
    (f"{PACKAGES}/torch/nn/modules/conv.py", 456, "_conv_forward"),
    (f"{PACKAGES}/torchvision/models/resnet.py", 268, "_forward_impl"),
    (f"{PACKAGES}/torch/nn/modules/module.py", 1520, "_call_impl"),
]
RUNNER = [("/opt/env/lib/python3.12/runpy.py", 86, "_run_code"), ("<frozen runpy>", 1, "main")]
ACTIVATION, GRADIENT = (0x5A, 0xA5, 0xDC), (0x8A, 0x63, 0xC2)


def snapshot(folder, allocations):
    def frame(filename, line, name):
        return {"filename": filename, "line": line, "name": name}

    events = [
        {"action": "alloc", "addr": at, "size": size, "frames": [frame(*f) for f in stack]}
        for at, (size, stack) in enumerate(allocations)
    ]
    (folder / "step.pickle").write_bytes(pickle.dumps({"device_traces": [events]}))
    return folder / "step.pickle"


def test_the_peak_is_totalled_by_the_users_lines(show, tmp_path):
    train = [*LIBRARY, ("/home/ann/torch/train.py", 12, "step"), ("/home/ann/go.py", 3, "main")]
    page = show(
        snapshot(tmp_path, [(4096, train), (6144, LIBRARY), (4096, train), (512, [])]), "plan"
    )
    assert rows(page, "lines") == [
        ("train.py:12 step", "8.00 KiB"),
        ("resnet.py:268 _forward_impl", "6.00 KiB"),
        ("no Python line, as in a backward pass", "512 B"),
    ]
    page.click("#lines .row")
    expect(detail(page, "its stack").locator("p")).to_have_text(
        [
            "torch/nn/modules/conv.py:456 _conv_forward",
            "torchvision/models/resnet.py:268 _forward_impl",
            "/home/ann/torch/train.py:12 step",
            "/home/ann/go.py:3 main",
        ]
    )


def test_the_users_line_is_found_wherever_their_code_is(show, tmp_path):
    windows = r"C:\Users\ann\miniconda3\Lib"
    checkout = ("/src/pytorch/torch/nn/functional.py", 9, "relu")
    cases = {
        "<ipython-input-7-5c1f>:4 f": [*LIBRARY, ("<ipython-input-7-5c1f>", 4, "f"), *RUNNER],
        "ipykernel_91/2208.py:4 f": [*LIBRARY, ("/tmp/ipykernel_91/2208.py", 4, "f"), *RUNNER],
        "<stdin>:4 f": [*LIBRARY, ("<stdin>", 4, "f")],
        "script:4 f": [*LIBRARY, *RUNNER, ("/home/ann/script", 4, "f")],
        "net.py:4 f": [*LIBRARY, ("/home/ann/torch/nn/net.py", 4, "f")],
        "deep.py:4 f": [*LIBRARY * 200, ("/home/ann/deep.py", 4, "f")],
        "built.py:4 f": [checkout, ("<eval_with_key>.3", 2, "forward"), ("built.py", 4, "f")],
        "win.py:4 f": [
            (rf"{windows}\site-packages\timm\vit.py", 1, "g"),
            (rf"{windows}\contextlib.py", 1, "g"),
            (r"D:\torch\win.py", 4, "f"),
        ],
        "a/model.py:4 f": [("/home/ann/a/model.py", 4, "f")],
        "b/model.py:4 f": [("/home/ann/b/model.py", 4, "f")],
        "resnet.py:268 _forward_impl": [*LIBRARY, *RUNNER],
    }
    page = show(snapshot(tmp_path, [(512, stack) for stack in cases.values()]), "plan")
    assert [name for name, _ in rows(page, "lines")] == list(cases)


@pytest.mark.parametrize("stack", [[], LIBRARY[:2]])
def test_a_snapshot_without_stacks_says_how_to_record_them(show, tmp_path, stack):
    page = show(snapshot(tmp_path, [(512, stack)]), "plan")
    expect(page.locator("#remarks")).to_contain_text('_record_memory_history(context="all"')


def test_a_tflite_step_is_named_by_its_operator(show, tmp_path):
    page = show(WAKE_WORDS, "plan", "--output", tmp_path / "plan.csv")
    expect(page.locator("#selected h2")).to_have_text("Step 3: operator 2 CONV_2D")
    expect(detail(page, "inputs")).to_contain_text("[1, 48, 48, 8]")
    expect(fact(page, "interpreter")).to_contain_text("this saves")
    detail(page, "outputs").locator("button").click()
    expect(detail(page, "size")).to_contain_text(f"{48 * 48 * 16:,}")
    expect(detail(page, "written by")).to_have_text("operator 2 CONV_2D")
    expect(detail(page, "read by")).to_have_text("operator 3 DEPTHWISE_CONV_2D")
    assert rows(page, "steps")[-1][0] == "operator 30 SOFTMAX"
    with (tmp_path / "plan.csv").open() as plan:
        assert {row["kind"] for row in csv.DictReader(plan)} >= {"input", "activation", "output"}


def test_a_tflite_budget_that_is_too_small_replaces_the_page(show):
    expect(show(WAKE_WORDS, "plan").locator("#verdict")).not_to_contain_class("bad")
    page = show(WAKE_WORDS, "plan", "--budget", "1000", "--allow", "in-place", status=3)
    expect(page.locator("#verdict")).to_have_text("does not fit")
    expect(fact(page, "missing")).to_contain_text(
        f"{show.result['smallest_budget'] - 1000:,} bytes"
    )
    expect(fact(page, "changes")).to_be_visible()


def test_kinds_are_coloured_totalled_and_stacked(show):
    lines = (
        "a,0,2,3072,Activation,0\ng,0,2,1024,gradient,3072\nx,0,1,1024,cache,4096\ny,0,1,8,,5120\n"
    )
    page = show(f"id,lower,upper,size,Kind,offset\n{lines}", "verify")
    totals = ["activation 3.00 KiB", "gradient 1.00 KiB", "cache 1.00 KiB", "other 8 B"]
    expect(page.locator("#legend .kind")).to_have_text(totals)
    for canvas in ["plan", "curve"]:
        ratio = pixels(page, ACTIVATION, canvas) / pixels(page, GRADIENT, canvas)
        assert ratio == pytest.approx(3, rel=0.15)
    page.keyboard.press("]")
    expect(page.locator("#legend .kind").nth(2)).to_have_text("cache 0 B")


def test_the_pieces_of_a_tensor_are_marked_and_linked(show):
    lines = "a,0,1,64,swapped,a\nb,1,3,64,,\na #2,3,4,64,swapped,a\n"
    page = show(f"id,lower,upper,size,evicted,piece_of\n{lines}", "plan")
    assert rows(page, "evicted") == [("a", "64 B")]
    page.click("#evicted .row")
    detail(page, "pieces").locator("button").last.click()
    expect(page.locator("#selected h2")).to_have_text("a #2")
    expect(detail(page, "evicted")).to_have_text("swapped")


def test_a_small_clash_inside_a_large_buffer_is_framed(show):
    lines = f"small,500,502,512,1000000\nlarge,0,900,{5 << 19},0\n"
    others = "".join(f"t{i},{i},{i + 1},64,{3 << 20}\n" for i in range(900))
    page = show(HEADER + lines + others, "verify", status=1)
    where = "steps 500..502, bytes 1000000..1000512 (512 bytes)"
    expect(page.locator("#faults .row")).to_have_text(f"`small` overlaps `large` at {where}")
    drawn = labels(page, lambda: page.click("#faults .row"))
    assert {"small · 512 B", "large · 2.50 MiB", "512 B shared"} <= set(drawn)
    assert pixels(page, RED, "overlay") > 10_000
    expect(page.locator("#selected h2")).to_have_text(["small", "large"])
    assert [hovered(page, 0.53, down) for down in [0.2, 0.5, 0.8]] == ["large", "small", "large"]


def test_the_excess_is_stated_and_a_cut_list_says_so(show):
    pile = "".join(f"b{i},0,1,64,0\n" for i in range(450))
    page = show(HEADER + pile, "verify", "--capacity", "60", status=1)
    expect(fact(page, "excess")).to_contain_text("4 bytes more than the capacity")
    expect(fact(page, "faults")).to_contain_text("over 100,000")
    expect(page.locator("#faults h2")).to_contain_text("The first 100,000 faults")
    assert (show.result["excess_bytes"], show.result["more_faults"]) == (4, True)


def test_a_planner_that_does_not_fit_is_the_one_drawn(show):
    # Largest first puts `a` and `d` at 0, `b` above `a`, and `c` above both: 9 where 7 will do.
    table = "id,lower,upper,size\na,0,1,4\nb,0,2,3\nc,1,3,2\nd,2,3,4\n"
    page = show(table, "plan", "--planner", "largest-first", "--capacity", "7", status=3)
    expect(fact(page, "drawn")).to_contain_text("9 B")
    assert hovered(page, 0.5, 0.15) == "c"


def training(show, *options, **more):
    return show(
        RESIDUAL, "plan", "--train", "--dim", "batch=16", "--threads", "1", *options, **more
    )


def test_an_onnx_step_is_named_by_its_node(show, tmp_path):
    page = training(show, "--output", tmp_path / "plan.csv")
    with (tmp_path / "plan.csv").open() as plan:
        buffers = list(csv.DictReader(plan))
    peak, totals = show.result["peak_step"], Counter()
    for row in buffers:
        totals[row["kind"]] += int(row["size"]) * (int(row["lower"]) <= peak < int(row["upper"]))
    assert set(totals) >= {"activation", "gradient", "scratch"} and "" not in totals
    assert page.locator("#legend .kind").count() == len(totals)
    assert totals.total() == show.result["lower_bound"]

    node = next(node for node in onnx.load(RESIDUAL).graph.node if node.op_type == "Conv")
    page.click("#steps-tab")
    page.locator("#steps .row", has_text=f"{node.name} (Conv)").first.click()
    expect(detail(page, "inputs")).to_contain_text(node.input[0])
    expect(detail(page, "inputs")).to_contain_text(node.input[1])
    detail(page, "outputs").locator("button").first.click()
    expect(detail(page, "written by")).to_contain_text(node.name)
    expect(detail(page, "kind")).to_have_text("activation")


@pytest.mark.parametrize("way", ["recompute", "swap"])
def test_a_budget_that_is_too_small_is_drawn_and_one_that_works_lists_all_it_did(show, way):
    training(show)
    unlimited = show.result["memory"]["arena_bytes"]
    page = training(show, "--allow", way, "--budget", "1000", status=3)
    smallest = show.result["smallest_budget"]
    expect(page.locator("#verdict")).to_have_text("does not fit")
    expect(fact(page, "missing")).to_contain_text(f"{smallest - 1000:,} bytes more")

    page = training(show, "--allow", way, "--budget", str(smallest))
    expect(fact(page, "no budget")).to_contain_text(f"{unlimited:,} bytes")
    memory = show.result["memory"]
    names = memory["recomputed"] + memory["swapped"] + memory["streamed"]
    listed = [name for name, _ in rows(page, "evicted")]
    assert len(listed) == len(names) > 3
    assert all(any(row.startswith(name) for row in listed) for name in names)
    page.click("#evicted .row")
    assert detail(page, "pieces").locator("button").count() > 1


def test_every_streamed_weight_is_listed(show):
    options = [ROOT / "tests/models/data/lenet.onnx", "plan", "--allow", "swap", "--budget"]
    show(*options, "1000", status=3)
    page = show(*options, str(show.result["smallest_budget"]))
    memory = show.result["memory"]
    listed = [name for name, _ in rows(page, "evicted")]
    assert memory["streamed"] and sorted(listed) == sorted(memory["streamed"] + memory["swapped"])


def test_a_clash_between_streams_is_framed_though_no_step_has_both(show, tmp_path):
    both = {"size": 64, "placed": {"memory": 0, "offset": 0}}
    plan = {
        "format": "tenpool-plan",
        "version": 1,
        "steps": {"count": 2, "edges": []},
        "buffers": [{"id": f"s{i}", "lower": i, "upper": i + 1, **both} for i in range(2)],
    }
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    page = show(tmp_path / "plan.json", "verify", status=1)
    expect(page.locator("#faults .row")).to_contain_text("steps that may run at once, bytes 0..64")
    drawn = labels(page, lambda: page.click("#faults .row"))
    assert {"s0 · 64 B", "s1 · 64 B", "64 B shared", "lower bound 128 B"} <= set(drawn)
