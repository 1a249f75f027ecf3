"""Memory and time of a PyTorch training step: eager, with its two ways to save memory, and ours.

    python benches/torch_step.py run resnet50 encoder gpt2 llama > steps.jsonl
    python benches/torch_step.py plot steps.jsonl docs/pytorch.svg
    python benches/torch_step.py growth gpt2 --arena --budget 126MiB

`run` has the ways take turns in one process. `growth` gives one way a process to itself, and needs
Linux. Both need tenpool, torchvision and transformers; `plot` needs matplotlib. Weights are random,
so there is no data to fetch.
"""

import argparse
import contextlib
import functools
import itertools
import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

Row = dict[str, Any]
MIB = 1 << 20


class Way(NamedTuple):
    row: Row
    step: Callable[[], float]
    """Returns the loss."""


def build(name: str) -> Any:
    """A new copy of a workload, always with the same weights."""
    import torch
    import torch_models

    torch.manual_seed(0)
    torch.set_num_threads(2)
    return (torch_models.WORKLOADS | torch_models.OTHERS)[name]()


def step_of(model: Any, batch: Any, arena: bool = False) -> Callable[[], float]:
    import tenpool.torch
    import torch

    scope = tenpool.torch.Arena().step if arena else contextlib.nullcontext

    def step() -> float:
        torch.manual_seed(1)
        with scope():
            loss = model(*batch)
            loss.backward()
            model.zero_grad()
            return loss.item()

    return step


def tensor_peak(step: Callable[[], float]) -> int:
    """The most that is asked of PyTorch's allocator at once, gradients and scratch included."""
    import torch

    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in events))


def warmed(name: str, amount: float, model: Any, batch: Any) -> Way:
    import tenpool

    row: Row = {"way": name, "amount": amount}
    step, start = step_of(model, batch, "arena" in name), time.perf_counter()
    try:
        row |= {"loss": step(), "first_seconds": time.perf_counter() - start}
        row["tensor_peak"] = tensor_peak(step)
    except tenpool.DoesNotFit as error:
        row["smallest"] = error.smallest_bytes
    return Way(row, step)


def peers(make: Callable[[], Any], fractions: list[float]) -> list[Way]:
    """Checkpointing comes first."""
    import torch
    from torch.utils.checkpoint import checkpoint

    torch.compiler.reset()
    model, blocks, batch = make()
    for block in blocks:
        block.forward = functools.partial(checkpoint, block.forward, use_reentrant=False)
    ways = [warmed("checkpoint", 0, model, batch), warmed("eager", 0, make().model, batch)]
    for fraction in fractions:
        # A backend of its own keeps Dynamo from reusing the last fraction's graph.
        backend = functools.partial(torch._dynamo.lookup_backend("aot_eager"))
        with torch._functorch.config.patch(activation_memory_budget=fraction):
            compiled = torch.compile(make().model, backend=backend)
            ways.append(warmed("partitioner", fraction, compiled, batch))
    return ways


def ours(make: Callable[[], Any], peak: int, shares: list[float]) -> list[Way]:
    """`shares` are of checkpointing's `peak`."""
    from tenpool.torch import fit

    model, _, batch = make()
    ways = [warmed("arena", 0, model, batch)]
    for share in shares:
        fitted = fit(model, int(share * peak))
        names = ["fit", "fit+arena"] if share == 1 else ["fit"]
        ways += [warmed(name, int(share * peak), fitted, batch) for name in names]
    return ways


def time_all(ways: list[Way], rounds: int) -> None:
    """Gives each row its fastest step."""
    for _, (row, step) in itertools.product(range(rounds), ways):
        if "smallest" not in row:
            start = time.perf_counter()
            step()
            row["seconds"] = min(time.perf_counter() - start, row.get("seconds", float("inf")))


def status(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def growth(name: str, budget: str | None, arena: bool) -> Row:
    """The process's peak in the fourth step, over its size before the first."""
    from tenpool.torch import fit

    model, _, batch = build(name)
    step = step_of(fit(model, budget) if budget else model, batch, arena)
    idle = status("VmRSS")
    step(), step(), step()
    Path("/proc/self/clear_refs").write_text("5")
    step()
    return {"workload": name, "budget": budget, "arena": arena, "growth": status("VmHWM") - idle}


def plot(rows: list[Row], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "tenpool", "font.size": 9}
    workloads = list(dict.fromkeys(row["workload"] for row in rows))
    figure, grid = plt.subplots(
        1, len(workloads), figsize=(10, 3.4), layout="constrained", squeeze=False
    )
    styles = {
        "eager": ("eager", "ks"),
        "checkpoint": ("checkpointing each block", "C1D"),
        "partitioner": ("activation_memory_budget", "C2^--"),
        "fit": ("tenpool.torch.fit", "C0o-"),
    }
    for axes, workload in zip(grid.flat, workloads, strict=True):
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
    run, grow, draw = map(commands.add_parser, ["run", "growth", "plot"])
    run.add_argument("workloads", nargs="+", help="names in torch_models.py")
    run.add_argument("--rounds", type=int, default=3)
    run.add_argument("--fractions", type=float, nargs="*", default=[0.5, 0.1])
    run.add_argument("--shares", type=float, nargs="*", default=[1, 0.9, 0.8])
    grow.add_argument("workload")
    grow.add_argument("--budget", help="for fit")
    grow.add_argument("--arena", action="store_true")
    draw.add_argument("rows", type=Path)
    draw.add_argument("picture", type=Path)
    options = parser.parse_args()
    if options.command == "plot":
        return plot([*map(json.loads, options.rows.read_text().splitlines())], options.picture)
    if options.command == "growth":
        return print(json.dumps(growth(options.workload, options.budget, options.arena)))
    for name in options.workloads:
        make = functools.partial(build, name)
        ways = peers(make, options.fractions)
        ways += ours(make, ways[0].row["tensor_peak"], options.shares)
        time_all(ways, options.rounds)
        for way in ways:
            print(json.dumps({"workload": name} | way.row), flush=True)


if __name__ == "__main__":
    main()
