"""Plans the traces of ../shared/corpus with $TENPOOL, and checks them with check_plan.py."""

import csv
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

SHARED = Path("../shared").resolve()
sys.dont_write_bytecode = True
sys.path.insert(0, str(SHARED / "tools"))
from check_plan import check  # noqa: E402


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


TARGETS = {row["instance"]: row for row in read(SHARED / "corpus/targets.csv")}
TRACES = [name for name in TARGETS if not name.startswith("minimalloc/")]
OMNI = {
    row["instance"]: row["arena"]
    for row in read(SHARED / "corpus/peers.csv")
    if row["peer"] == "omnimalloc-omni"
}


def plan(problem, folder, *flags):
    """The arena and the lower bound, as the outside checker sees them."""
    output = folder / "plan.csv"
    command = [os.environ["TENPOOL"], "plan", problem, "--output", output, "--json", *flags]
    reported = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    arena, bound = check(problem, output)
    assert (reported["arena_bytes"], reported["lower_bound"]) == (arena, bound)
    return arena, bound


@pytest.mark.parametrize("name", TRACES)
def test_default_options_reach_the_target(name, tmp_path):
    arena, _ = plan(SHARED / f"corpus/{name}.csv", tmp_path)
    assert arena <= int(TARGETS[name]["target"])


@pytest.mark.parametrize("name", TRACES)
def test_fast_effort_is_no_worse_than_omni(name, tmp_path):
    arena, _ = plan(SHARED / f"corpus/{name}.csv", tmp_path, "--effort", "fast", "--threads", "1")
    assert arena <= int(OMNI[name])


@pytest.mark.parametrize("name", [name for name in TRACES if name.startswith("torch/")])
def test_a_reversed_shuffled_and_resized_copy_ends_near_the_bound(name, tmp_path):
    rows, rng = read(SHARED / f"corpus/{name}.csv"), random.Random(1)
    # One factor per power of two keeps a growing cache growing.
    factors = [rng.uniform(0.7, 1.3) for _ in range(64)]
    rng.shuffle(rows)
    problem = tmp_path / "problem.csv"
    with problem.open("w") as file:
        print("id,lower,upper,size", file=file)
        for row in rows:
            size = int(row["size"])
            resized = 512 * (1 + int(size * factors[size.bit_length()]) // 512)
            print(row["id"], -int(row["upper"]), -int(row["lower"]), resized, sep=",", file=file)
    arena, bound = plan(problem, tmp_path)
    assert arena <= bound * (1.02 if name.endswith("generate") else 1.0001)
