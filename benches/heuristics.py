"""Measure `tenpool plan --effort fast` and print a Markdown table.

Usage: heuristics.py TENPOOL omni PROBLEM.csv...     beside `omni` (pip install omnimalloc)
       heuristics.py TENPOOL scale PROBLEM.csv...    gap, time and peak memory
Problems have the columns `id,lower,upper,size`. tenpool runs on one thread, three times, and the
median counts. Its CPU time is the whole process's, with reading and verifying; omni's is only that
inside the solver.
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from run_peer import omnimalloc

LARGE = 10_000


class Run(NamedTuple):
    cpu_seconds: float
    planner_seconds: float
    arena: int
    bound: int
    peak_mib: float
    buffers: int


def run_once(binary: str, problem: Path) -> Run:
    command = [binary, "plan", str(problem), "--effort", "fast", "--threads", "1", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        result = json.load(process.stdout)
        _, _, usage = os.wait4(process.pid, 0)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Run(
        cpu_seconds,
        result["seconds"],
        result["arena_bytes"],
        result["lower_bound"],
        usage.ru_maxrss / 1024,
        result["buffers"],
    )


def tenpool(binary: str, problem: Path) -> Run:
    return sorted(run_once(binary, problem) for _ in range(3))[1]


def gap(arena: int, bound: int) -> str:
    return "0" if arena == bound else f"{arena / bound - 1:.4%}"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


def beside_omni(binary: str, problems: list[Path]) -> None:
    header(
        "Instance", "Buffers", "Gap", "omni's gap", "Planner ms", "Process CPU ms", "omni CPU ms"
    )
    ratios, larger = [], []
    for problem in problems:
        ours, theirs = tenpool(binary, problem), omnimalloc(str(problem), "omni")
        buffers, arena, seconds = ours.buffers, theirs["arena_bytes"], theirs["cpu_seconds"]
        times = (
            f"{1000 * value:,.1f}" for value in (ours.planner_seconds, ours.cpu_seconds, seconds)
        )
        row(
            problem.stem,
            f"{buffers:,}",
            gap(ours.arena, ours.bound),
            gap(arena, ours.bound),
            *times,
        )
        if buffers > LARGE:
            ratios.append((seconds / ours.planner_seconds, seconds / ours.cpu_seconds))
        if ours.arena > arena:
            larger.append(problem.stem)
    print(f"\nLarger than omni on: {', '.join(larger) or 'none'}.")
    if ratios:
        planner, process = (
            statistics.geometric_mean(column) for column in zip(*ratios, strict=True)
        )
        print(
            f"Above {LARGE:,} buffers omni takes {planner:.0f} times the planner's time "
            f"and {process:.0f} times the process's."
        )


def scale(binary: str, problems: list[Path]) -> None:
    header("Instance", "Gap", "Planner s", "Process CPU s", "Peak MiB")
    for problem in problems:
        run = tenpool(binary, problem)
        times = (f"{value:.2f}" for value in (run.planner_seconds, run.cpu_seconds))
        row(problem.stem, gap(run.arena, run.bound), *times, f"{run.peak_mib:.0f}")


if __name__ == "__main__":
    if len(sys.argv) < 4 or sys.argv[2] not in ("omni", "scale"):
        sys.exit(__doc__)
    table = beside_omni if sys.argv[2] == "omni" else scale
    table(sys.argv[1], [Path(name) for name in sys.argv[3:]])
