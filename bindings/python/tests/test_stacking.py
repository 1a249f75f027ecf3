import itertools
import json

import numpy as np
import pytest
from tenpool import Buffer, Columns, DoesNotFit, InvalidProblem, Stacking, StepGraph

THREE = [Buffer(0, 2, 64), Buffer(1, 3, 32), Buffer(2, 4, 64)]


def test_sizes_within_the_maxima_never_overlap_or_pass_the_ceiling():
    random = np.random.default_rng(0)
    lower = random.integers(0, 30, 60)
    upper, maxima = lower + random.integers(1, 9, 60), random.integers(1, 5000, 60)
    columns = Columns(lower, upper, maxima, alignment=16)
    stacking = Stacking(columns, random.integers(0, maxima + 1, (3, 60)), effort="fast")
    restored = Stacking.from_sequences(columns, json.loads(json.dumps(stacking.sequences)))
    assert stacking.place(maxima)[1] == stacking.arena_bytes
    for sizes in random.integers(0, maxima + 1, (20, 60)):
        offsets, arena = stacking.place(sizes)
        assert restored.place(iter(sizes.tolist())) == (offsets, arena)
        ends = offsets + sizes
        assert max(ends[sizes > 0]) <= arena < stacking.arena_bytes
        assert all(offset % 16 == 0 for offset in offsets)
        for a, b in itertools.combinations(range(60), 2):
            meet = max(lower[a], lower[b]) < min(upper[a], upper[b])
            assert not (meet and max(offsets[a], offsets[b]) < min(ends[a], ends[b]))


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ([64, 33, 0], "buffer 1: 33 bytes are above its maximum of 32"),
        ([1, 1], "2 entries, but there are 3 buffers"),
        ([1, 1, -1], "buffer 2: -1 is not a number of bytes"),
        ([1.5, 1, 1], "buffer 0: 1.5 is not a number of bytes"),
    ],
)
def test_bad_sizes_are_named(sizes, message):
    with pytest.raises(InvalidProblem, match=message):
        Stacking(THREE).place(sizes)
    with pytest.raises(InvalidProblem, match=message):
        Stacking(THREE, [sizes])


def test_a_capacity_holds_at_the_maxima():
    assert Stacking(THREE, capacity=96).arena_bytes == 96
    with pytest.raises(DoesNotFit) as refusal:
        Stacking(THREE, capacity=90)
    assert (refusal.value.proved, refusal.value.missing_bytes) == (True, 6)


def test_concurrent_steps_share_no_bytes():
    buffers = [Buffer.used_by([0], 8), Buffer.used_by([1], 8)]
    assert Stacking(buffers, steps=StepGraph(2, [(0, 1)])).place([4, 4])[1] == 4
    assert Stacking(buffers, steps=StepGraph(2, [])).place([4, 4])[1] == 8


def test_sequences_of_other_buffers_are_refused():
    with pytest.raises(InvalidProblem, match="invalid"):
        Stacking.from_sequences(THREE[:2], Stacking(THREE).sequences)
