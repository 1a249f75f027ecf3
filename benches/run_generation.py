"""Generate greedily with one peer and print a JSON line; run it beside tenpool for a ratio.

Usage: run_generation.py PEER MODEL PROMPT_TOKENS NEW_TOKENS THREADS
  onnxruntime  MODEL is an .onnx file; a loop that feeds the cache back. The reference for tokens
  genai        MODEL is the int4 folder; ONNX Runtime GenAI, which updates the cache in place
  llama        MODEL is a .gguf file; llama-bench, which must be on PATH
`peak_rss` is the whole process, in bytes; `idle_rss` is Python with its imports.
"""

import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

Figures = dict[str, object]


def prompt_ids(count: int) -> list[int]:
    return [1000 + 37 * (index % 50) for index in range(count)]


def peak_rss(who: int = resource.RUSAGE_SELF) -> int:
    return resource.getrusage(who).ru_maxrss * 1024


def timed(step: Callable[[], int], count: int, idle: int) -> Figures:
    """`step` gives the next token; its first call reads the prompt."""
    tokens, times = [], []
    for _ in range(count):
        start = time.perf_counter()
        tokens.append(step())
        times.append(time.perf_counter() - start)
    return {
        "tokens": tokens,
        "prompt_seconds": times[0],
        "seconds": statistics.median(times[1:]),
        "idle_rss": idle,
        "peak_rss": peak_rss(),
    }


def onnxruntime(model: str, prompt: int, count: int, threads: int) -> Figures:
    import numpy as np
    import onnxruntime as ort

    idle, options = peak_rss(), ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(model, options)
    ports = {port.name: port.shape for port in session.get_inputs()}
    cache = {
        name: np.zeros((1, shape[1], 0, shape[3] if isinstance(shape[3], int) else 64), np.float32)
        for name, shape in ports.items()
        if name.startswith("past_key_values")
    }
    ids, read = prompt_ids(prompt), 0

    def step() -> int:
        nonlocal read
        feed = {
            "input_ids": [ids[read:]],
            "attention_mask": [[1] * len(ids)],
            "position_ids": [range(read, len(ids))],
        }
        feed = {name: np.array(value, np.int64) for name, value in feed.items() if name in ports}
        logits, *present = session.run(
            ["logits", *(n.replace("past_key_values", "present") for n in cache)], feed | cache
        )
        cache.update(zip(cache, present, strict=True))
        read = len(ids)
        ids.append(int(logits[0, -1].argmax()))
        return ids[-1]

    return timed(step, count, idle)


def genai(folder: str, prompt: int, count: int, threads: int) -> Figures:
    import onnxruntime_genai as og

    idle, config = peak_rss(), og.Config(folder)
    config.overlay(
        json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}})
    )
    model = og.Model(config)
    params = og.GeneratorParams(model)
    params.set_search_options(do_sample=False, min_length=prompt + count, max_length=prompt + count)
    generator, waiting = og.Generator(model, params), [prompt_ids(prompt)]

    def step() -> int:
        if waiting:
            generator.append_tokens(waiting.pop())
        generator.generate_next_token()
        return int(generator.get_next_tokens()[0])

    return timed(step, count, idle)


def llama(model: str, prompt: int, count: int, threads: int) -> Figures:
    def bench(*flags: object) -> float:
        command = ["llama-bench", "-m", model, "-t", threads, "-r", 2, "-o", "json", *flags]
        output = subprocess.check_output([str(word) for word in command], stderr=subprocess.DEVNULL)
        return json.loads(output)[0]["avg_ns"] / 1e9

    return {
        "prompt_seconds": bench("-p", prompt, "-n", 0),
        "seconds": bench("-p", 0, "-n", count, "-d", prompt) / count,
        "idle_rss": 0,
        "peak_rss": peak_rss(resource.RUSAGE_CHILDREN),
    }


if __name__ == "__main__":
    peer = {"onnxruntime": onnxruntime, "genai": genai, "llama": llama}[sys.argv[1]]
    print(json.dumps(peer(sys.argv[2], *map(int, sys.argv[3:]))))
