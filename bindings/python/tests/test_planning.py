import doctest
import itertools
import pickle
import signal
import threading

import numpy as np
import pytest
import tenpool
from tenpool import Buffer, Columns, Gap, StepGraph, plan, verify

THREE = [Buffer(0, 2, 64), Buffer(1, 3, 32), Buffer(2, 4, 64)]


def random_columns(count):
    random = np.random.default_rng(0)
    lower = random.integers(0, count // 4, count)
    return lower, lower + random.integers(1, 40, count), random.integers(1, 5000, count)


def test_the_example():
    assert doctest.testmod(tenpool) == (0, 3)
    result = plan(iter(THREE))
    assert (result.lower_bound, result.optimal, result.memory_of) == (96, True, [0, 0, 0])
    assert verify(THREE, np.array(result.offsets)) == result
    assert plan([]).arena_bytes == plan(Columns([], [], [])).arena_bytes == 0


def test_columns_give_the_plan_of_objects_and_it_has_no_overlap():
    lower, upper, size = random_columns(200)
    buffers = [Buffer(*row, alignment=16) for row in zip(lower, upper, size, strict=True)]
    strided = np.repeat(size, 2).astype(">u2")[::2]
    result = plan(Columns(lower.astype(np.int32), upper, strided, alignment=16), effort="fast")
    assert result == plan(buffers, effort="fast", threads=1)
    for (a, at), (b, other) in itertools.combinations(zip(buffers, result.offsets, strict=True), 2):
        if a.lower < b.upper and b.lower < a.upper:
            assert at + a.size <= other or other + b.size <= at


def test_offsets_alignment_and_hints():
    buffers = [Buffer(0, 2, 64, offset=0), Buffer(1, 3, 32, alignment=100, hint=900)]
    assert plan(buffers).offsets == [0, 100]
    columns = Columns([0, 1], [2, 3], [64, 32], alignment=[1, 100], offset=[0, -1], hint=[-1, 900])
    assert plan(columns).offsets == [0, 100]


@pytest.mark.parametrize("window, expected", [(None, 64), ((0, 40), 72)])
def test_gaps(window, expected):
    assert (
        plan([Buffer(0, 3, 64, gaps=[Gap(1, 2, window)]), Buffer(1, 2, 32)]).arena_bytes == expected
    )


def test_memories():
    memories = [64, None]
    assert plan(THREE, memories=memories).memory_of == [0, 1, 0]
    for name, value, column in [("benefit", 999, [-1, 999, -1]), ("memory", 0, [-1, 0, -1])]:
        buffers = [THREE[0], Buffer(1, 3, 32, **{name: value}), THREE[2]]
        result = plan(buffers, memories=memories)
        assert (result.memory_of, result.memory_bytes) == ([1, 0, 1], [32, 64])
        columns = Columns([0, 1, 2], [2, 3, 4], [64, 32, 64], **{name: column})
        assert plan(columns, memories=memories) == result
    assert verify(THREE, [0, 0, 0], memory_of=[0, 1, 0], memories=memories).arena_bytes == 96


def test_concurrent_steps():
    scratch = [Buffer.used_by([step], 16) for step in range(4)]
    steps = StepGraph(4, [(0, 1), (0, 2), (1, 3), (2, 3)])
    assert plan(scratch, steps=steps).arena_bytes == 32
    with pytest.raises(tenpool.InvalidPlan):
        verify(scratch, [0] * 4, steps=steps)


@pytest.mark.parametrize(
    "offsets, culprits", [([0, 32, 96], [0, 1]), ([0, 64], []), ([0, -64, 0], [])]
)
def test_a_bad_plan_is_caught(offsets, culprits):
    with pytest.raises(tenpool.InvalidPlan) as caught:
        verify(THREE, offsets)
    assert caught.value.buffers == culprits


def test_a_misfit_is_explained():
    with pytest.raises(tenpool.DoesNotFit) as caught:
        plan(THREE, capacity=90)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.proved, error.missing_bytes, error.step, error.buffers) == (True, 6, 1, [0, 1])


@pytest.mark.parametrize(
    "buffers, message",
    [
        ([THREE[0], Buffer(3, 2, 8)], "buffer 1"),
        ([Buffer(0, 1, -8)], "buffer 0: size"),
        ([Buffer(0, 1.5, 8)], "buffer 0: upper"),
        ([(0, 1, 8)], "buffer 0"),
        ([Buffer(0, 9, 8, uses=[1])], "first use"),
        ([Buffer(0, 1, 8, offset=0)] * 2, "overlap"),
        (Columns([0, 0], [1, 1], [8, -8]), "buffer 1: size"),
        (Columns([0, 0], [1], 8), "upper has the shape"),
        (Columns([0], [1], [8.5]), "size holds"),
        (Columns([0], [1], None), "size holds"),
        (Columns([0], [1], [8], offset=np.array([2**64 - 1], np.uint64)), "offset holds"),
    ],
)
def test_a_bad_problem_is_named(buffers, message):
    with pytest.raises(tenpool.InvalidProblem, match=message):
        plan(buffers)


def test_options():
    assert plan(THREE, planner="bump").arena_bytes == 160
    with pytest.raises(tenpool.Error, match="memories"):
        plan(THREE, planner="bump", memories=[64, None])
    for name, value in [("planner", "best"), ("effort", "great"), ("time_limit", -1)]:
        with pytest.raises(ValueError, match=name):
            plan(THREE, **{name: value})


def test_another_thread_can_interrupt_a_search():
    """The timer needs the GIL, and the search has a day."""
    columns = Columns(*random_columns(2000), alignment=np.arange(2000) % 97 + 1)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    # The default action of this alarm ends the process, should the search go on.
    signal.alarm(120)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            plan(columns, time_limit=86_400)
    finally:
        timer.cancel()
        signal.alarm(0)
        signal.signal(signal.SIGINT, previous)
