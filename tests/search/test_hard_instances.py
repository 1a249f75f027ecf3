"""The command line on hard instances; every plan passes a checker that shares no code with it."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
with (SHARED / "corpus/targets.csv").open(newline="") as targets:
    TARGETS = {row["instance"]: int(row["target"]) for row in csv.DictReader(targets)}


def checked_plan(problem, folder, *flags):
    output = folder / "plan.csv"
    command = [os.environ["TENPOOL"], "plan", problem, "--output", output, "--json", *flags]
    summary = json.loads(subprocess.check_output(command))
    verdict = subprocess.check_output(
        [sys.executable, SHARED / "tools/check_plan.py", problem, output], text=True
    )
    assert verdict.startswith(f"valid: arena {summary['arena_bytes']},")
    return summary, output.read_text()


@pytest.mark.parametrize("instance", [name for name in TARGETS if name.startswith("minimalloc/")])
def test_default_options_reach_the_target(instance, tmp_path):
    summary, _ = checked_plan(SHARED / f"corpus/{instance}.csv", tmp_path)
    assert summary["arena_bytes"] <= TARGETS[instance]
    assert summary["optimal"] == (summary["arena_bytes"] == summary["lower_bound"])


@pytest.mark.parametrize("seed", range(20))
def test_a_tiling_is_put_back_together(seed, tmp_path):
    problem = tmp_path / "tiling.csv"
    problem.write_bytes(
        subprocess.check_output(
            [sys.executable, ROOT / "benches/make_instance.py", "tiling", "200", str(seed)]
        )
    )
    summary, _ = checked_plan(problem, tmp_path)
    assert (summary["arena_bytes"], summary["optimal"]) == (1 << 20, True)


def test_threads_do_not_change_a_long_search(tmp_path):
    problem = SHARED / "corpus/minimalloc/J.1048576.csv"
    plans = {
        checked_plan(problem, tmp_path, "--capacity", "1010000", "--threads", n)[1] for n in "125"
    }
    assert len(plans) == 1
