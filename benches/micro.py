"""Tensor arenas of TFLite models, as tenpool states them and as TFLite Micro needs them.

Usage: python benches/micro.py TENPOOL FOLDER [--budget BYTES] [--only TEXT]

Needs `pip install tflite-micro==0.dev20261023182759`. For each model in FOLDER that the interpreter
runs, it plans the model as it is and shrinks it to the budget, by default the smallest that works.
Both must give the original's outputs in exactly the stated arena. The smallest arena in which each
runs is found by bisection, and "over" is the most by which a stated figure exceeds that.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tflite_micro.python.tflite_micro import runtime
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

ROOMY = 1 << 26


class Planned(NamedTuple):
    model: bytes
    fields: dict[str, Any]
    seconds: float


def digest(model: bytes, arena: int, runs: int) -> int:
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena)
    graph = schema.Model.GetRootAs(model).Subgraphs(0)
    random, checksum = np.random.default_rng(0), 0
    for _ in range(runs):
        for index in range(graph.InputsLength()):
            port = interpreter.get_input_details(index)
            values = random.integers(0, 200, port["shape"])
            interpreter.set_input(
                (values - 100 * (port["dtype"] != np.int32)).astype(port["dtype"]), index
            )
        interpreter.invoke()
        for index in range(graph.OutputsLength()):
            checksum = zlib.crc32(interpreter.get_output(index).tobytes(), checksum)
    return checksum


def outputs(model: bytes, arena: int, runs: int = 3) -> bytes | None:
    """A digest of the outputs, from a process of its own, since a small arena can crash it."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            os.write(writer, b"%d" % digest(model, arena, runs))
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        found = pipe.read()
    os.waitpid(child, 0)
    return found or None


def excess(model: bytes, stated: int) -> int:
    """How far `stated` is above the smallest arena that can be allocated."""
    fails, works, step = None, stated, 16
    while fails is None or works - fails > 1:
        trial = max(works - step, 0) if fails is None else (works + fails) // 2
        if outputs(model, trial, runs=0):
            works, step = trial, step * 4
        else:
            fails = trial
    return stated - works


def plan(tenpool: str, path: Path, *options: str) -> Planned:
    with tempfile.TemporaryDirectory() as folder:
        out, started = Path(folder, "out.tflite"), time.perf_counter()
        command = [tenpool, "plan", str(path), "--output", str(out), "--json", *options]
        fields = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        return Planned(out.read_bytes(), fields, time.perf_counter() - started)


def measure(tenpool: str, path: Path, budget: str | None) -> bool:
    original = path.read_bytes()
    if not (expected := outputs(original, ROOMY)):
        print(f"{path.name}: the interpreter does not run it", file=sys.stderr)
        return True
    plain = plan(tenpool, path)
    small = plan(tenpool, path, "--budget", budget or str(plain.fields["smallest_budget"]))
    arenas = [
        (original, plain.fields["interpreter_tensor_arena_bytes"]),
        (plain.model, plain.fields["tensor_arena_bytes"]),
        (small.model, small.fields["tensor_arena_bytes"]),
    ]
    is_right = all(outputs(model, arena) == expected for model, arena in arenas)
    added = small.fields["added_multiplies"]
    cells = [
        path.stem,
        *(f"{arena:,}" for _, arena in arenas),
        f"{added / max(small.fields['multiplies'] - added, 1):.1%}",
        f"{small.fields['added_flash_bytes']:,}",
        f"{small.seconds:.1f} s",
        str(max(excess(model, arena) for model, arena in arenas)),
        "same" if is_right else "WRONG",
    ]
    print("|", " | ".join(cells), "|", flush=True)
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tenpool")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budget")
    parser.add_argument("--only", default="", help="a part of the models' names")
    args = parser.parse_args()
    print("| Model | Interpreter | Planned | Shrunk | Multiplies | Flash | Time | Over | Outputs |")
    paths = sorted(args.folder.glob(f"*{args.only}*.tflite" if args.only else "*.tflite"))
    results = [measure(args.tenpool, path, args.budget) for path in paths]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
