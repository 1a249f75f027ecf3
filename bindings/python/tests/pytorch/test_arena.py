"""`Arena` under steps that keep to the recording, and steps that do not."""

import copy
import gc
import os
import random
import subprocess
import sys
import threading

import pytest
import tenpool
import torch
from against_eager import measured_peak, training
from tenpool.torch import Arena, fit
from torch import nn
from torch.testing import assert_close


def network():
    layers = nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Dropout(), nn.Conv2d(16, 8, 3)
    return nn.Sequential(*layers)


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: fit(model, "1GiB")])
def test_training_is_unchanged_and_settles_into_the_block(wrap):
    plain, arena, batches = network(), Arena(), torch.randn(6, 4, 3, 32, 32)
    model = wrap(copy.deepcopy(plain))
    for module, scope in (plain, torch.enable_grad), (model, arena.step):
        torch.manual_seed(1)
        optimiser = torch.optim.Adam(module.parameters())
        for batch in batches:
            before = arena.statistics
            with scope():
                training(batch)(module)
                optimiser.step()
                optimiser.zero_grad()
    assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=0)
    after = arena.statistics
    assert after.served > before.served and after.plans == 2
    assert (after.departed, after.outliving) == (before.departed, before.outliving)
    peak = measured_peak(lambda: training(batches[0])(model))
    assert 0.99 * peak < after.lower_bound <= after.block_bytes < 1.02 * peak


def test_tensors_keep_their_contents_however_steps_depart():
    arena, dice, live, serial = Arena(), random.Random(0), [], 0
    sizes = [dice.choice([100, 1000, 50_000]) for _ in range(20)]
    for _ in range(150):
        if dice.random() < 0.1:
            sizes[dice.randrange(20)] += 64
        order = dice.sample(sizes, 20) if dice.random() < 0.1 else sizes
        keeps, fails = dice.random() < 0.2, dice.random() < 0.1
        try:
            with arena.step():
                recent = []
                for position, size in enumerate(order):
                    serial += 1
                    recent = [*recent[-2:], (torch.full((size,), serial), serial)]
                    if keeps and dice.random() < 0.2:
                        live.append(recent[-1])
                    assert all(t[0] == t[-1] == n for t, n in recent)
                    if fails and position == 9:
                        raise KeyError
                recent.clear()
        except KeyError:
            live += recent
        assert all(bool((tensor == number).all()) for tensor, number in live)
        live = [each for each in live if dice.random() < 0.7]
    statistics = arena.statistics
    assert statistics.served > statistics.departed > 0 and statistics.plans > 3


def test_a_tensor_outlives_its_step_and_its_arena_and_can_grow():
    arena = Arena()
    with arena.step():
        torch.ones(100_000)
    with arena.step():
        kept = torch.ones(100_000)
    assert arena.statistics.served == 1
    del arena
    gc.collect()
    other = Arena()
    for _ in range(3):
        with other.step():
            torch.zeros(100_000)
    assert kept.sum() == 100_000 and kept.resize_(200_000)[:100_000].sum() == 100_000


def test_other_threads_are_counted_and_may_free_what_the_step_made():
    arena, handed, sums = Arena(), [], []

    def other():
        sums.append((torch.ones(5000) + handed.pop()).sum().item())

    for _ in range(3):
        with arena.step():
            handed.append(torch.ones(5000))
            thread = threading.Thread(target=other)
            thread.start(), thread.join()
    assert sums == [10_000] * 3
    assert arena.statistics.served == 2 and arena.statistics.other_threads >= 6


def test_a_loader_may_fork_its_workers_inside_a_step():
    arena, data = Arena(), torch.arange(4000.0).view(4, 1000)
    for _ in range(3):
        with arena.step():
            loader = torch.utils.data.DataLoader(data, 2, num_workers=1)
            assert torch.equal(torch.cat(list(loader)), data)


def test_steps_do_not_nest_and_a_reset_records_again():
    arena = Arena()
    with arena.step():
        torch.ones(1000)
        for misuse in arena.step().__enter__, Arena().step().__enter__, arena.reset:
            with pytest.raises(tenpool.Error, match="begun already"):
                misuse()
    assert arena.statistics.block_bytes == 4032
    arena.reset()
    with arena.step():
        torch.ones(2000)
        with pytest.raises(RuntimeError, match="can't allocate memory"):
            torch.empty(1 << 60, dtype=torch.uint8)
    assert (arena.statistics.served, arena.statistics.block_bytes) == (0, 8000)


def test_without_a_compiler_the_error_says_what_is_needed(tmp_path):
    environment = os.environ | {"CXX": str(tmp_path / "none"), "XDG_CACHE_HOME": str(tmp_path)}
    code = "import tenpool.torch; tenpool.torch.Arena()"
    run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"ArenaUnavailable" in run.stderr and b"C++20 compiler" in run.stderr
