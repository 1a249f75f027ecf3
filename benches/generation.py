"""Text generation beside llama.cpp, ONNX Runtime GenAI and ONNX Runtime, as a Markdown table.

FOLDER is what make_language_models.py writes. The peers need llama-bench on PATH, and
onnxruntime and onnxruntime-genai in this Python. All take turns, each in a fresh process. A time
is the lowest of the rounds, and a peak the highest resident size, less a peer's idle Python.
"""

import argparse
import sys
from pathlib import Path

from models import Command, Figures, compare

Rows = dict[str, Command]
NEW_TOKENS = "64"


def tenpool(args: argparse.Namespace, form: str, prompt: int, *flags: str) -> Command:
    ids = ",".join(str(1000 + 37 * (index % 50)) for index in range(prompt))
    command = [args.tenpool, "generate", args.folder / form / "model.onnx", "--ids", ids]
    return [*command, "--tokens", NEW_TOKENS, "--threads", args.threads, "--json", *flags]


def peer(args: argparse.Namespace, name: str, model: str, prompt: int) -> Command:
    runner = Path(__file__).with_name("run_generation.py")
    sizes = [str(prompt), NEW_TOKENS, args.threads]
    return [sys.executable, runner, name, args.folder / model, *sizes]


def long(args: argparse.Namespace) -> Rows:
    return {
        "4 bits, 1,984: tenpool": tenpool(args, "int4", 1984),
        "llama.cpp": peer(args, "llama", "q4_0.gguf", 1984),
        "ONNX Runtime GenAI": peer(args, "genai", "int4", 1984),
    }


def budget(args: argparse.Namespace) -> Rows:
    return {
        "4 bits, 512: tenpool": tenpool(args, "int4", 512),
        "tenpool, `--budget 48MiB`": tenpool(args, "int4", 512, "--budget", "48MiB"),
    }


def f32(args: argparse.Namespace) -> Rows:
    return {
        "`f32`, 512: tenpool": tenpool(args, "f32", 512),
        "ONNX Runtime": peer(args, "onnxruntime", "f32/model.onnx", 512),
    }


JOBS = {job.__name__: job for job in [long, budget, f32]}


def print_row(name: str, own: Figures, first: Figures) -> None:
    times = f"{own.seconds * 1e3:.1f} ms | {own.report['prompt_seconds']:.2f} s"
    pairs = zip(own.report.get("tokens", []), first.report["tokens"], strict=False)
    matches = [token == other for token, other in pairs]
    agreed = [*matches, False].index(False) if matches and own is not first else ""
    print(f"| {name} | {times} | {own.peak:.0f} MiB | {agreed} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tenpool", default="target/release/tenpool")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    args = parser.parse_args()
    print("| Weights, prompt tokens: program | A token | The prompt | Peak | First tokens alike |")
    print("|---" + "|--:" * 4 + "|")
    for job in args.jobs:
        rows = JOBS[job](args)
        figures = compare(list(rows.values()), args.rounds)
        for name, own in zip(rows, figures, strict=True):
            print_row(name, own, figures[0])


if __name__ == "__main__":
    main()
