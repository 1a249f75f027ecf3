"""Time the exact search beside OmniMalloc's `supermalloc` on MiniMalloc's hard instances.

The corpus folder holds `A.1048576.csv` and the rest: it is `benchmarks/challenging` of
github.com/google/minimalloc. Both planners get the same five copies of each instance, with rows
shuffled, sizes scaled and time reversed. tenpool runs on one thread and is charged its whole
process; the peer runs on eight, its best setting, and is charged only its solver.
Exits 1 if tenpool misses the lower bound on any copy, or takes over a tenth of the peer's time.
"""

import argparse
import csv
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

INSTANCES = "ABCEFGHIK"
SCALES = (1, 3, 7, 10, 64)
PEER_THREADS = 8
PEER_SECONDS = 10.0
LEAST_SPEEDUP = 10


class Buffer(NamedTuple):
    lower: int
    upper: int
    size: int


class Run(NamedTuple):
    cpu_seconds: float
    arena: int


def copies(path: Path) -> list[list[Buffer]]:
    with path.open(newline="") as file:
        rows = [
            Buffer(*(int(row[name]) for name in Buffer._fields)) for row in csv.DictReader(file)
        ]
    end = max(row.upper for row in rows)
    mirrored = [Buffer(end - upper, end - lower, size) for lower, upper, size in rows]
    result = []
    for seed, scale in enumerate(SCALES):
        copy = [row._replace(size=row.size * scale) for row in (mirrored if seed % 2 else rows)]
        random.Random(seed).shuffle(copy)
        result.append(copy)
    return result


def lower_bound(buffers: list[Buffer]) -> int:
    return max(
        sum(b.size for b in buffers if b.lower <= start.lower < b.upper) for start in buffers
    )


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_tenpool(binary: Path, buffers: list[Buffer]) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        problem = Path(folder) / "problem.csv"
        with problem.open("w", newline="") as file:
            rows = ((index, *buffer) for index, buffer in enumerate(buffers))
            csv.writer(file).writerows([("id", *Buffer._fields), *rows])
        before = children_cpu_seconds()
        output = subprocess.check_output([binary, "plan", problem, "--threads", "1", "--json"])
        return Run(children_cpu_seconds() - before, json.loads(output)["arena_bytes"])


def run_supermalloc(buffers: list[Buffer]) -> Run:
    from omnimalloc import Allocation
    from omnimalloc.allocators import SupermallocAllocator

    allocator = SupermallocAllocator(timeout=PEER_SECONDS, num_threads=PEER_THREADS)
    problem = tuple(
        Allocation(id=i, size=b.size, start=b.lower, end=b.upper) for i, b in enumerate(buffers)
    )
    before = time.process_time()
    placed = allocator.allocate(problem)
    return Run(time.process_time() - before, max((b.offset or 0) + b.size for b in placed))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tenpool", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--no-peer", action="store_true", help="time tenpool alone")
    args = parser.parse_args()
    planners = {"tenpool": lambda buffers: run_tenpool(args.tenpool, buffers)}
    if not args.no_peer:
        planners["supermalloc"] = run_supermalloc

    print("| Instance |", *(f"{name}, median CPU ms | At the bound |" for name in planners))
    print("|---|" + "---:|---:|" * len(planners))
    totals = dict.fromkeys(planners, 0.0)
    missed = dict.fromkeys(planners, 0)
    for instance in INSTANCES:
        problems = copies(args.corpus / f"{instance}.1048576.csv")
        bounds = [lower_bound(problem) for problem in problems]
        cells = []
        for name, planner in planners.items():
            runs = [planner(problem) for problem in problems]
            median = statistics.median(run.cpu_seconds for run in runs)
            reached = sum(run.arena == bound for run, bound in zip(runs, bounds, strict=True))
            totals[name] += median
            missed[name] += len(runs) - reached
            cells.append(f"{1000 * median:.1f} | {reached} of {len(runs)} |")
        print(f"| {instance} |", *cells, flush=True)
    print("| Total |", *(f"{1000 * total:.1f} | |" for total in totals.values()))
    if args.no_peer:
        return int(missed["tenpool"] > 0)
    speedup = totals["supermalloc"] / totals["tenpool"]
    print(f"\ntenpool takes 1/{speedup:.1f} of supermalloc's CPU time.")
    return int(missed["tenpool"] > 0 or speedup < LEAST_SPEEDUP)


if __name__ == "__main__":
    sys.exit(main())
