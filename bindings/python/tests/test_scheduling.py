import doctest
import subprocess
import sys

import pytest
import tenpool
import tenpool.schedule
from tenpool._sizes import to_bytes
from tenpool.schedule import Graph, Place


def training(layers):
    """A chain and its gradient, with the values that each step reads and writes."""
    graph, operands = Graph(), []

    def step(reads, kind="temporary", **more):
        operands.append((reads, graph.value(64, kind)))
        graph.step(1.0, reads=reads, writes=[operands[-1][1]], **more)
        return operands[-1][1]

    activations = [graph.value(64, "external")]
    for _ in range(layers):
        activations.append(step([activations[-1]]))
    gradient = activations.pop()
    for activation in reversed(activations):
        gradient = step([gradient, activation], in_place=[(0, 0)])
    return graph, operands, step([gradient], "output")


def test_the_example_and_that_pytorch_is_optional():
    assert doctest.testmod(tenpool.schedule).failed == 0
    code = "import sys, tenpool, tenpool.schedule; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("budget", [None, "0.5KiB", 320])
def test_a_schedule_runs_in_its_planned_arena(budget):
    graph, operands, output = training(16)
    schedule = graph.schedule(budget, attempts=3)
    problem, storages = schedule.to_problem()
    plan = tenpool.plan(problem)
    assert plan.arena_bytes == schedule.peak_bytes <= to_bytes(budget or 1024)
    assert schedule.added_seconds == len(schedule.recomputed) >= (budget is not None)
    offsets = dict(zip(storages, plan.offsets, strict=True))
    arena = {None: 0}
    for entry in schedule.entries:
        reads, written = operands[entry.step]
        assert [arena[offsets.get(place.storage)] for place in entry.reads] == reads
        arena[offsets[entry.writes[0].storage]] = written
    assert arena[offsets[schedule.place_of(output).storage]] == output


def test_a_budget_that_is_too_small_names_one_that_works():
    graph, _, _ = training(16)
    with pytest.raises(tenpool.DoesNotFit, match="smallest found") as refusal:
        graph.schedule(10)
    smallest = refusal.value.smallest_bytes
    assert graph.schedule(smallest).peak_bytes == smallest == 10 + refusal.value.missing_bytes
    assert len(refusal.value.buffers) == smallest // 64


def test_kinds_views_swapping_and_refusals():
    graph = Graph()
    image, moments = graph.value(100, "input"), graph.value(1000, "swappable")
    weight = graph.value(500, "streamed", load_seconds=0.5)
    left, right, whole = graph.value(100), graph.value(50), graph.value(150)
    graph.step(1, reads=[image, weight], writes=[left], in_place=[(0, 0), (1, 0)], scratch=8)
    graph.step(1, reads=[graph.view(left, 50, 50)], writes=[right], repeatable=False)
    graph.step(1, reads=[left, right], writes=[whole], concatenation=True)
    graph.step(1, reads=[whole], updates=[moments])
    graph.mark_output(whole)
    schedule = graph.schedule(1200, swap=True, look_ahead=0)
    first, second, joined, last = schedule.entries
    assert first.in_place == (0, 0) and first.scratch.size == 8
    assert first.reads[0] == first.writes[0] == schedule.place_of(image)
    assert second.reads == [Place(first.writes[0].storage, 50, 50)]
    assert joined.parts_in_place == [True, True]
    state = schedule.storages[last.updates[0].storage]
    assert (state.kind, state.value, state.live, state.idle) == ("state", 1, range(4), [range(3)])
    assert schedule.refusals == [(0, (1, 0), "the input must outlast the run")]
    assert schedule.waits is None and (2, 3) in graph.schedule(concurrent=True).waits


def test_mistakes_are_named_and_change_nothing():
    graph = Graph()
    value = graph.value(8, "output")
    for call, words in [
        (lambda: graph.value(8, "constant"), "no kind"),
        (lambda: graph.value(1 << 60), "limit"),
        (lambda: graph.value(-1), "negative"),
        (lambda: graph.view(value, 4, 8), "passes the end"),
        (lambda: graph.step(1, reads=[7]), "value 7 is not in this graph"),
        (lambda: graph.step(1, reads=[-1]), "negative"),
        (lambda: graph.step(1, reads=[value]), "no earlier step writes"),
        (lambda: graph.step(-1, writes=[value]), "seconds"),
        (graph.schedule, "no step writes it"),
    ]:
        with pytest.raises(tenpool.InvalidProblem, match=words):
            call()
    assert graph.step(1, writes=[value]) == 0
    with pytest.raises(ValueError, match="alignment"):
        graph.schedule(alignment=3)


def test_sizes_are_read_as_the_command_reads_them():
    sizes = 300, 3e2, "300", "300B", " 1.5 KiB", "1.5k", "2MB", "2mib"
    assert [*map(to_bytes, sizes)] == [300] * 4 + [1536, 1536, 2_000_000, 2 << 20]
