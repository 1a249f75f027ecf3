"""Time and peak memory of tenpool beside ONNX Runtime and PyTorch, as Markdown tables.

FOLDER holds resnet18.onnx and mobilenet_v2.onnx from tests/models/export.py; detr.onnx,
wav2vec2.onnx and their inputs from export_hub.py; and minilm.onnx and minilm_quantized.onnx, which
are onnx/model.onnx and onnx/model_quantized.onnx of Xenova/all-MiniLM-L6-v2 on Hugging Face. The
other inputs are written beside them.

The two sides take turns, each in a fresh process. A time is the lowest of the rounds' medians,
which on a shared machine is the round least disturbed; a peak is the highest.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MIB = 1 << 20
CLASSIFIERS = ["resnet18", "mobilenet_v2"]
INPUTS = {
    **dict.fromkeys(CLASSIFIERS, "image"),
    **dict.fromkeys(["minilm", "minilm_quantized"], "tokens"),
    **{name: name for name in ["detr", "wav2vec2"]},
}
# Run in a child, because a child's peak counts the memory of its parent.
WRITE_INPUTS = """
import numpy as np
from safetensors.numpy import save_file
random = np.random.default_rng(0)
images = random.standard_normal((32, 3, 224, 224), np.float32)
ids = random.integers(1000, 20000, (1, 128))
save_file({"x": images[:1]}, "image.safetensors")
save_file({"x": images, "labels": random.integers(0, 10, 32)}, "images.safetensors")
tokens = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
save_file(tokens, "tokens.safetensors")
"""

Command = list[str | Path]


@dataclass
class Figures:
    seconds: float
    peak: float
    """MiB: tenpool's whole process, or what a peer adds to its idle Python."""
    report: dict[str, Any]


def measure(command: Command) -> Figures:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    report = json.loads(output)
    peak = report.get("peak_rss", usage.ru_maxrss * 1024) - report.get("idle_rss", 0)
    return Figures(report["seconds"], peak / MIB, report)


def best(runs: tuple[Figures, ...]) -> Figures:
    times = [name for name in runs[0].report if name.endswith("seconds")]
    report = runs[0].report | {name: min(run.report[name] for run in runs) for name in times}
    return Figures(report["seconds"], max(run.peak for run in runs), report)


def compare(commands: list[Command], rounds: int) -> list[Figures]:
    turns = [[measure(command) for command in commands] for _ in range(rounds)]
    return [best(runs) for runs in zip(*turns, strict=True)]


def print_header(peer: str) -> None:
    print(f"\n| Model | tenpool | {peer} | Ratio | tenpool's peak | {peer}'s | Ratio |")
    print("|---" + "|--:" * 6 + "|")


def print_row(name: str, ours: Figures, theirs: Figures) -> None:
    times = f"{ours.seconds * 1e3:.1f} ms | {theirs.seconds * 1e3:.1f} ms"
    peaks = f"{ours.peak:.0f} MiB | {theirs.peak:.0f} MiB"
    print(
        f"| {name} | {times} | {ours.seconds / theirs.seconds:.2f} "
        f"| {peaks} | {ours.peak / theirs.peak:.2f} |",
        flush=True,
    )


def inference(args: argparse.Namespace, name: str) -> list[Command]:
    model = args.folder / f"{name}.onnx"
    data = args.folder / f"{INPUTS[name]}.safetensors"
    ours = [args.tenpool, "run", model, "--input", data, "--repeat", "21"]
    return [
        [*ours, "--threads", args.threads, "--json"],
        [sys.executable, args.peer, "onnxruntime", model, data, args.threads],
    ]


def train(args: argparse.Namespace, name: str) -> Command:
    files = [args.folder / f"{name}.onnx", "--data", args.folder / "images.safetensors"]
    recipe = "--loss cross-entropy --optimizer sgd --lr 1e-5 --batch 32 --steps 3 --json"
    return [args.tenpool, "train", *files, *recipe.split(), "--threads", args.threads]


def training(args: argparse.Namespace, name: str) -> list[Command]:
    return [train(args, name), [args.torch_python, args.peer, "torch", name, "32", args.threads]]


JOBS = {
    "inference": (inference, "ONNX Runtime", list(INPUTS)),
    "training": (training, "PyTorch", CLASSIFIERS),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tenpool", default="target/release/tenpool")
    parser.add_argument("--peer", default=Path(__file__).with_name("run_peer.py"))
    parser.add_argument("--torch-python", default=sys.executable)
    parser.add_argument("--threads", default="2")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--models", nargs="+", help="only these")
    args = parser.parse_args()
    subprocess.run([sys.executable, "-c", WRITE_INPUTS], cwd=args.folder, check=True)
    for job in args.jobs:
        commands, peer, names = JOBS[job]
        print_header(peer)
        for name in names:
            if not args.models or name in args.models:
                print_row(name, *compare(commands(args, name), args.rounds))


if __name__ == "__main__":
    main()
