"""Run one peer on one job and print a JSON line; run it beside tenpool for a ratio.

Usage: run_peer.py omnimalloc PROBLEM.csv ALLOCATOR [SECONDS THREADS]   arena, time in the solver
       run_peer.py onnxruntime MODEL.onnx INPUTS.safetensors THREADS   median inference
       run_peer.py torch NAME BATCH THREADS   median eager SGD step
NAME is a model of tests/models/export.py.
`peak_rss` is the whole process, in bytes; `idle_rss` is the same after imports alone.
"""

import csv
import json
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

Figures = dict[str, float]


def peak_rss() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def median_seconds(job: Callable[[], object], runs: int) -> float:
    job()
    return statistics.median(seconds(job) for _ in range(runs))


def omnimalloc(problem: str, name: str, timeout: str = "", threads: str = "8") -> Figures:
    import omnimalloc as om
    from omnimalloc.allocators import BaseAllocator

    with open(problem, newline="") as file:
        buffers = tuple(
            om.Allocation(
                id=i, size=int(row["size"]), start=int(row["lower"]), end=int(row["upper"])
            )
            for i, row in enumerate(csv.DictReader(file))
        )
    limits = {"timeout": float(timeout), "num_threads": int(threads)} if timeout else {}
    allocator = BaseAllocator.get(name)(**limits)
    wall, cpu = time.perf_counter(), time.process_time()
    placed = allocator.allocate(buffers)
    return {
        "seconds": time.perf_counter() - wall,
        "cpu_seconds": time.process_time() - cpu,
        "arena_bytes": max((b.offset or 0) + b.size for b in placed),
    }


def onnxruntime(model: str, inputs: str, threads: str) -> Figures:
    import onnxruntime as ort
    from safetensors.numpy import load_file

    idle = peak_rss()
    options = ort.SessionOptions()
    options.intra_op_num_threads = int(threads)
    session = ort.InferenceSession(model, options)
    tensors = load_file(inputs)
    feed = {port.name: tensors[port.name] for port in session.get_inputs()}
    return {"seconds": median_seconds(lambda: session.run(None, feed), 20), "idle_rss": idle}


def torch(name: str, batch: str, threads: str) -> Figures:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/models"))
    import torch
    from export import CLASSES, SMALL, classifier

    idle = peak_rss()
    torch.set_num_threads(int(threads))
    model, x = SMALL[name]() if name in SMALL else classifier(name)
    x = x[torch.arange(int(batch)) % len(x)]
    labels = torch.randint(CLASSES, (len(x),))
    optimizer = torch.optim.SGD(model.eval().parameters(), lr=1e-5)

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()

    return {"seconds": median_seconds(step, 3), "idle_rss": idle}


if __name__ == "__main__":
    peers: dict[str, Callable[..., Figures]] = {
        "omnimalloc": omnimalloc,
        "onnxruntime": onnxruntime,
        "torch": torch,
    }
    print(json.dumps({**peers[sys.argv[1]](*sys.argv[2:]), "peak_rss": peak_rss()}))
