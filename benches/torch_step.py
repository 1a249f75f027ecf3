"""Memory and time of a PyTorch training step: eager, with its two ways to save memory, and ours.

    python benches/torch_step.py run resnet50 encoder gpt2 llama > steps.jsonl
    python benches/torch_step.py plot steps.jsonl docs/pytorch.svg

`run` needs Linux, tenpool, torchvision and transformers; `plot` needs matplotlib. Each way has its
own process, and they take turns at being timed. Weights are random, so there is no data to fetch.
"""

import argparse
import contextlib
import functools
import itertools
import json
import multiprocessing
import re
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

Row = dict[str, Any]
MIB = 1 << 20
WARM_STEPS = 3


def status(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def prepare(row: Row) -> Callable[[], float]:
    """A step that returns its loss."""
    import tenpool.torch
    import torch
    import torch_models
    from torch.utils import _pytree, checkpoint

    torch.manual_seed(0)
    torch.set_num_threads(2)
    model, blocks, batch = (torch_models.WORKLOADS | torch_models.OTHERS)[row["workload"]]()
    model.to(row["device"])
    batch = _pytree.tree_map(lambda x: torch.cat([x] * row["scale"]).to(row["device"]), batch)
    if row["way"] == "checkpoint":
        for block in blocks:
            forward = block.forward
            block.forward = functools.partial(checkpoint.checkpoint, forward, use_reentrant=False)
    elif row["way"] == "partitioner":
        torch._functorch.config.activation_memory_budget = row["amount"]
        model = torch.compile(model, backend="aot_eager")
    elif "fit" in row["way"]:
        model = tenpool.torch.fit(model, row["amount"])
    scope = tenpool.torch.Arena().step if "arena" in row["way"] else contextlib.nullcontext

    def step() -> float:
        torch.manual_seed(1)
        with scope():
            loss = model(*batch)
            loss.backward()
            model.zero_grad()
            return loss.item()

    return step


def peaks(step: Callable[[], float], device: str) -> Row:
    """What tensors ask of the allocator, scratch included; on a GPU, also what it makes of that."""
    import torch

    if device == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_stats()
        step(), step()
        after = torch.cuda.memory_stats()
        kinds = {"tensor": "requested", "allocated": "allocated", "reserved": "reserved"}
        return {
            f"{name}_peak": after[f"{kind}_bytes.all.peak"] - before[f"{kind}_bytes.all.current"]
            for name, kind in kinds.items()
        }
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return {"tensor_peak": max(itertools.accumulate(event.nbytes() for event in events))}


def serve(row: Row, pipe: Connection) -> None:
    """Sends its memory figures, and then the time of one step for each request."""
    import tenpool

    step = prepare(row)
    idle, start = status("VmRSS"), time.perf_counter()
    try:
        figures: Row = {"loss": step(), "first_seconds": time.perf_counter() - start}
    except tenpool.DoesNotFit as error:
        return pipe.send({"smallest": error.smallest_bytes})
    for _ in range(WARM_STEPS - 1):
        step()
    Path("/proc/self/clear_refs").write_text("5")
    step()
    figures["process_growth"] = status("VmHWM") - idle
    pipe.send(figures | peaks(step, row["device"]))
    while pipe.recv():
        start = time.perf_counter()
        step()
        pipe.send(time.perf_counter() - start)


def start_all(common: Row, fractions: list[float], shares: list[float]) -> list[tuple[Row, Any]]:
    """Each way, warmed up. `shares` are of checkpointing's peak."""
    workers = []

    def start(way: str, amount: float = 0) -> Row:
        row, context = common | {"way": way, "amount": amount}, multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(row, theirs), daemon=True).start()
        theirs.close()
        workers.append((row | ours.recv(), ours))
        return workers[-1][0]

    start("eager")
    peak = start("checkpoint")["tensor_peak"]
    for fraction in fractions:
        start("partitioner", fraction)
    for share in shares:
        start("fit", int(share * peak))
    if common["device"] == "cpu":
        start("arena")
        start("fit+arena", peak)
    return workers


def time_all(workers: list[tuple[Row, Any]], rounds: int) -> None:
    """Gives each row its fastest step, and ends its process."""
    running = [(row, pipe) for row, pipe in workers if "smallest" not in row]
    for _, (row, pipe) in itertools.product(range(rounds), running):
        pipe.send(True)
        row["seconds"] = min(pipe.recv(), row.get("seconds", float("inf")))
        # OpenMP's threads spin for this long after their work.
        time.sleep(0.2 if row["device"] == "cpu" else 0)
    for _, pipe in running:
        pipe.send(False)


def plot(rows: list[Row], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "tenpool", "font.size": 9}
    workloads = list(dict.fromkeys(row["workload"] for row in rows))
    figure, grid = plt.subplots(-(-len(workloads) // 2), 2, figsize=(8, 6), layout="constrained")
    styles = {
        "eager": ("eager", "ks"),
        "checkpoint": ("checkpointing each block", "C1D"),
        "partitioner": ("activation_memory_budget", "C2^--"),
        "fit": ("tenpool.torch.fit", "C0o-"),
    }
    for axes, workload in zip(grid.flat, workloads, strict=False):
        timed = [row for row in rows if row["workload"] == workload and "seconds" in row]
        eager = next(row["seconds"] for row in timed if row["way"] == "eager")
        for way, (label, style) in styles.items():
            own = [row for row in timed if row["way"] == way]
            points = sorted((row["tensor_peak"] / MIB, row["seconds"] / eager) for row in own)
            axes.plot(*zip(*points, strict=True), style, label=label, markersize=5)
        axes.set(title=workload, xlabel="peak of tensors, MiB", ylabel="time, over eager's")
        axes.set_xlim(left=0)
        axes.grid(alpha=0.3)
    figure.legend(*grid.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    run, draw = commands.add_parser("run"), commands.add_parser("plot")
    run.add_argument("workloads", nargs="+", help="names in torch_models.py")
    run.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    run.add_argument("--scale", type=int, default=1, help="multiplies the batch")
    run.add_argument("--rounds", type=int, default=3)
    run.add_argument("--fractions", type=float, nargs="*", default=[0.6, 0.3, 0.1])
    run.add_argument("--shares", type=float, nargs="*", default=[1.5, 1, 0.9, 0.8])
    draw.add_argument("rows", type=Path)
    draw.add_argument("picture", type=Path)
    options = parser.parse_args()
    if options.command == "plot":
        return plot([*map(json.loads, options.rows.read_text().splitlines())], options.picture)
    for workload in options.workloads:
        common = {"workload": workload, "device": options.device, "scale": options.scale}
        workers = start_all(common, options.fractions, options.shares)
        time_all(workers, options.rounds)
        print(*(json.dumps(row) for row, _ in workers), sep="\n", flush=True)


if __name__ == "__main__":
    main()
