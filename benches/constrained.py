"""Gives a trace the constraints that compilers add.

The kinds, in a list with commas:
  copiesN   N copies, each starting three quarters through the last
  sizes     each distinct size scaled at random by up to 30%
  align     alignments from 16 to 4,096
  gaps      a quarter of the long-lived buffers idle in mid-life
  streamsN  runs of steps on N streams, ordered by their data and by a barrier every 64 steps
"""

import csv
import random
import string
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]


class Constrained(NamedTuple):
    problem: Json
    """In tenpool's JSON format."""
    streams: list[int]
    """Each step's stream, if there are streams."""


def read_copies(trace: Path, copies: int) -> list[Json]:
    with trace.open(newline="") as file:
        rows = [(int(r["lower"]), int(r["upper"]), int(r["size"])) for r in csv.DictReader(file)]
    times = sorted({time for row in rows for time in row[:2]})
    step = {time: index for index, time in enumerate(times)}
    shift = len(step) * 3 // 4
    return [
        {
            "id": f"{copy}_{index}",
            "lower": step[lower] + copy * shift,
            "upper": step[upper] + copy * shift,
            "size": size,
        }
        for copy in range(copies)
        for index, (lower, upper, size) in enumerate(rows)
        if lower < upper
    ]


def add_streams(problem: Json, count: int, rng: random.Random) -> list[int]:
    edges: set[tuple[int, int]] = set()
    latest: dict[int, int] = {}
    streams, current = [], 0
    for step in range(max(buffer["upper"] for buffer in problem["buffers"])):
        if rng.random() < 0.25:
            current = rng.randrange(count)
        joined = range(count) if step % 64 == 0 else [current]
        edges.update((latest[stream], step) for stream in joined if stream in latest)
        latest.update(dict.fromkeys(joined, step))
        streams.append(current)
    for buffer in problem["buffers"]:
        first, last = buffer["lower"], buffer["upper"] - 1
        buffer["uses"] = sorted({first, last})
        if first < last:
            edges.add((first, last))
    problem["steps"] = {"count": len(streams), "edges": sorted(edges)}
    return streams


def constrain(trace: Path, kinds: str, seed: int) -> Constrained:
    """`trace` has the columns `lower`, `upper` and `size`."""
    rng = random.Random(seed)
    asked = {
        kind.rstrip(string.digits): int("0" + kind.lstrip(string.ascii_letters))
        for kind in kinds.split(",")
    }
    buffers = read_copies(trace, asked.get("copies", 1))
    factors: dict[int, float] = {}
    for buffer in buffers:
        lower, upper, size = buffer["lower"], buffer["upper"], buffer["size"]
        if "sizes" in asked:
            buffer["size"] = max(1, int(size * factors.setdefault(size, rng.uniform(0.7, 1.3))))
        if "align" in asked:
            buffer["alignment"] = rng.choice([16, 64, 128, 256, 512, 4096])
        quarter = (upper - lower) // 4
        if "gaps" in asked and quarter >= 5 and rng.random() < 0.25:
            start, end = lower + rng.randint(1, quarter), upper - rng.randint(1, quarter)
            buffer["gaps"] = [{"lower": start, "upper": end}]
    problem = {"format": "tenpool-problem", "version": 1, "buffers": buffers}
    streams = add_streams(problem, asked["streams"], rng) if "streams" in asked else []
    return Constrained(problem, streams)


def lifetimes(constrained: Constrained) -> list[tuple[Any, Any]]:
    """Each buffer's start and end: steps or, with streams, vector clocks."""
    problem, streams = constrained
    if not streams:
        return [(buffer["lower"], buffer["upper"]) for buffer in problem["buffers"]]
    earlier: list[list[int]] = [[] for _ in streams]
    for before, after in problem["steps"]["edges"]:
        earlier[after].append(before)
    starts: list[list[int]] = []
    ends: list[list[int]] = []
    origin = [0] * (max(streams) + 1)
    for befores, stream in zip(earlier, streams, strict=True):
        awaited = (ends[before] for before in befores)
        starts.append([max(ticks) for ticks in zip(origin, *awaited, strict=True)])
        ends.append(starts[-1].copy())
        ends[-1][stream] += 1
    return [(starts[b["lower"]], ends[b["upper"] - 1]) for b in problem["buffers"]]
