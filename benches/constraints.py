"""Plan traces under streams, gaps and other sizes, beside OmniMalloc's `omni`; print Markdown.

Usage: constraints.py TENPOOL CORPUS [TRACE:KINDS:SEED...]

CORPUS has `torch/*.csv`, recorded from PyTorch's allocator, and `somas/pangu_2.6B.csv`, from
github.com/cappadokes/idealloc. KINDS are those of constrained.py. tenpool's CPU time is its whole
process's on one thread, with reading and verifying; omni's is only that inside its solver. omni
(pip install omnimalloc) knows neither gaps nor alignment, and is not run on `copies` with streams.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from constrained import constrain, lifetimes
from heuristics import header, row

CASES = [
    *(
        f"torch/{model}-generate:streams{count}:1"
        for model in ("gpt2", "llama1b")
        for count in (2, 4, 8)
    ),
    "somas/pangu_2.6B:copies10,streams2:1",
    *(f"torch/gpt2-generate:sizes:{seed}" for seed in (1, 2, 3)),
    *(f"torch/gpt2-generate:gaps:{seed}" for seed in (1, 2, 5)),
    *(f"torch/resnet50-train:copies10,sizes,align,gaps:{seed}" for seed in (1, 2, 3)),
]


class Run(NamedTuple):
    arena: int
    cpu_seconds: float
    bound: int = 0
    peak_mib: float = 0
    optimal: bool = False


def tenpool(binary: str, problem: Path, effort: str) -> Run:
    command = [binary, "plan", str(problem), "--effort", effort, "--threads", "1", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        result = json.load(process.stdout)
        _, _, usage = os.wait4(process.pid, 0)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    peak_mib = usage.ru_maxrss / 1024
    return Run(
        result["arena_bytes"], cpu_seconds, result["lower_bound"], peak_mib, result["optimal"]
    )


def prepare(trace: Path, kinds: str, seed: int, output: Path) -> tuple[int, Run | None]:
    """Writes the problem, and returns its number of buffers and omni's result."""
    import omnimalloc  # type: ignore[import-untyped, unused-ignore]

    made = constrain(trace, kinds, seed)
    output.write_text(json.dumps(made.problem))
    sizes = [buffer["size"] for buffer in made.problem["buffers"]]
    if "copies" in kinds and made.streams:
        return len(sizes), None
    buffers = tuple(
        omnimalloc.Allocation(id=index, size=sizes[index], start=start, end=end)
        for index, (start, end) in enumerate(lifetimes(made))
    )
    allocator = omnimalloc.allocators.BaseAllocator.get("omni")()
    start = time.process_time()
    placed = allocator.allocate(buffers)
    seconds = time.process_time() - start
    return len(sizes), Run(max((buffer.offset or 0) + buffer.size for buffer in placed), seconds)


def cells(run: Run | None, bound: int) -> tuple[str, str]:
    if run is None:
        return "", ""
    gap = "0" if run.arena == bound else f"{run.arena / bound - 1:.3%}"
    proof = ", optimal" if run.optimal and run.arena > bound else ""
    return gap + proof, f"{run.cpu_seconds:.2f}"


def main(binary: str, corpus: Path, cases: list[str]) -> None:
    header(
        *("Trace", "Kinds", "Seed", "Buffers", "omni's gap", "CPU s"),
        *("Fast: gap", "CPU s", "Normal: gap", "CPU s", "Peak MiB"),
    )
    # A child's peak includes its parent's, so problems are made in a process of their own.
    with tempfile.TemporaryDirectory() as folder, multiprocessing.Pool(1) as maker:
        problem = Path(folder) / "problem.json"
        for case in cases:
            name, kinds, seed = case.split(":")
            count, omni = maker.apply(prepare, (corpus / f"{name}.csv", kinds, int(seed), problem))
            fast, normal = (tenpool(binary, problem, effort) for effort in ("fast", "normal"))
            results = (cell for run in (omni, fast, normal) for cell in cells(run, fast.bound))
            row(Path(name).name, kinds, seed, f"{count:,}", *results, f"{normal.peak_mib:.0f}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:] or CASES)
