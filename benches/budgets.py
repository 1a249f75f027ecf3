"""Training under memory budgets: step time, peak memory and the weights' change.

Usage: budgets.py TENPOOL MODELS [--plot OUT.svg]
MODELS holds NAME.onnx and NAME.data.safetensors, as tests/models/export.py writes them, for
resnet18 and mobilenet_v2. Prints a Markdown table.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from safetensors.numpy import load_file, save_file

MIB = 1 << 20
BATCH, STEPS = 32, 3
EVERYTHING = "recompute,swap,microbatch"
BUDGETS = {
    "resnet18": {EVERYTHING: [224, 160, 128, 96], "recompute": [256]},
    "mobilenet_v2": {EVERYTHING: [384, 192, 96, 64], "recompute": [576, 448, 320]},
}


@dataclass
class Run:
    budget: int | None
    allow: str
    seconds: float
    arena: float
    peak: float
    means: str
    change: np.ndarray


def measure(command: list[str]) -> tuple[dict, float]:
    """The command's JSON and its peak in MiB. GNU time keeps our own pages out of the count."""
    done = subprocess.run(["time", "-f", "%M", *command], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout), int(done.stderr.split()[-1]) / 1024


def weights(path: Path) -> np.ndarray:
    arrays = [onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer]
    return np.concatenate([array.ravel() for array in arrays if array.dtype == np.float32])


def train(tenpool: str, model: Path, data: Path, budget: int | None, allow: str) -> Run:
    saved = data.with_name("trained.onnx")
    command = [tenpool, "train", str(model), "--data", str(data), "--save", str(saved), "--json"]
    command += ["--loss", "cross-entropy", "--optimizer", "sgd", "--lr", "5e-5", "--no-shuffle"]
    command += ["--batch", str(BATCH), "--steps", str(STEPS), "--threads", "2"]
    if budget:
        command += ["--budget", f"{budget}MiB", "--allow", allow]
    result, peak = measure(command)
    memory = result["memory"]
    means = [f"{memory['batch_parts']} parts"] if memory["batch_parts"] > 1 else []
    means += [f"{len(memory[key])} {key}" for key in ("recomputed", "swapped") if memory[key]]
    change = weights(saved) - weights(model)
    arena = result["arena_bytes"] / MIB
    return Run(budget, allow, result["seconds"], arena, peak, ", ".join(means), change)


def print_rows(name: str, runs: list[Run]) -> None:
    free = runs[0]
    for run in runs:
        error = np.linalg.norm(run.change - free.change) / np.linalg.norm(free.change)
        allow = "all" if run.allow == EVERYTHING else run.allow
        budget = f"{run.budget}, {allow}" if run.budget else "none"
        print(
            f"| {name} | {budget} | {run.means} | {run.arena:.0f} | {run.peak:.0f} "
            f"| {run.seconds:.2f} | {run.seconds / free.seconds:.2f} | {error:.2%} |",
            flush=True,
        )


def plot(results: dict[str, list[Run]], path: Path) -> None:
    from matplotlib import pyplot, rcParams

    rcParams["svg.fonttype"] = "none"
    figure, panels = pyplot.subplots(1, len(results), figsize=(9, 3.2), layout="constrained")
    for panel, (name, (free, *runs)) in zip(panels, results.items(), strict=True):
        for allow, label in ((EVERYTHING, "all allowed: batch split"), ("recompute", "recompute")):
            chosen = [run for run in runs if run.allow == allow]
            budgets = [free.arena] + [run.budget for run in chosen]
            panel.plot(budgets, [run.seconds for run in [free, *chosen]], "o-", label=label)
        panel.annotate(
            "no budget", (free.arena, free.seconds), (-45, -16), textcoords="offset points"
        )
        panel.set(title=name, xlabel="budget (MiB)", ylabel="seconds per step")
        panel.set(xlim=0, ylim=(0, 1.25 * max(run.seconds for run in [free, *runs])))
        panel.legend(loc="lower left")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tenpool")
    parser.add_argument("models")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    print(
        "| Model | Budget (MiB) | Means | Tensors | Process | Step (s) | Ratio | Change differs |"
    )
    print("|---|---|---|---|---|---|---|---|")
    results = {}
    for name, budgets in BUDGETS.items():
        model = Path(arguments.models, f"{name}.onnx")
        rows = load_file(model.with_suffix(".data.safetensors"))
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "data.safetensors")
            picked = np.arange(BATCH * STEPS) % len(rows["x"])
            save_file({key: values[picked] for key, values in rows.items()}, data)
            cases = [(budget, allow) for allow, sizes in budgets.items() for budget in sizes]
            results[name] = [
                train(arguments.tenpool, model, data, budget, allow)
                for budget, allow in [(None, ""), *cases]
            ]
        print_rows(name, results[name])
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
