"""TFLite Micro as an oracle. It runs in a process of its own, since a bad plan can crash it."""

import faulthandler
import os
import pickle
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import models
import numpy as np
from tflite_micro.python.tflite_micro import runtime

SHARED = Path(__file__).parents[3] / "shared/tflite"


class Result(NamedTuple):
    outputs: list
    head: int


def real(name):
    return (SHARED / f"{name}.tflite").read_bytes()


def sample(random, port):
    limit = 10_000 if port["dtype"] == np.int16 else 100
    return random.integers(-limit, limit, port["shape"]).astype(port["dtype"])


def invoke(model, arena, runs, feeds, options):
    graph = models.schema.Model.GetRootAs(model).Subgraphs(0)
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena, **options)
    random, outputs = np.random.default_rng(0), []
    for run in range(runs):
        for index in range(graph.InputsLength() if run < feeds else 0):
            interpreter.set_input(sample(random, interpreter.get_input_details(index)), index)
        interpreter.invoke()
        outputs += [interpreter.get_output(n).tobytes() for n in range(graph.OutputsLength())]
    interpreter.print_allocations()
    return outputs


def attempt(model, arena=1 << 22, runs=3, feeds=None, **options):
    """The result, or what was logged if it fails. Only the first `feeds` runs get new inputs."""
    with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as log:
        if (child := os.fork()) == 0:
            try:
                faulthandler.disable()
                os.dup2(log.fileno(), 2)
                pickle.dump(invoke(model, arena, runs, feeds or runs, options), result)
                result.flush()
                os._exit(0)
            except Exception as error:
                os.write(2, repr(error).encode())
            finally:
                os._exit(1)
        _, status = os.waitpid(child, 0)
        result.seek(0)
        log.seek(0)
        text = log.read().decode(errors="replace")
        if status:
            return f"status {status}: {text}"
        return Result(pickle.load(result), int(re.search(r"allocation head (\d+)", text)[1]))


def host(model, *args, **options):
    result = attempt(model, *args, **options)
    assert isinstance(result, Result), result
    return result


def at_exactly(model, arena, slack=64, **options):
    """Runs in `arena`, having seen that `slack` bytes less are too few."""
    assert isinstance(attempt(model, arena - slack, runs=0), str), f"{arena} is too large"
    return host(model, arena, **options)
