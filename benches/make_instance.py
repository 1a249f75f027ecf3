"""Write a synthetic planning problem to standard output.

Usage: make_instance.py FAMILY BUFFERS SEED
  heap    heavy-tailed sizes and lifetimes, as a general allocator sees
  nested  a forward pass kept for a backward pass, with temporaries: nearly every pair overlaps
  tiling  a rectangle cut into pieces, so the optimum is exactly the lower bound, 1 MiB
"""

import random
import sys
from collections.abc import Iterator

Buffer = tuple[int, int, int]


def heap(count: int, rng: random.Random) -> Iterator[Buffer]:
    for start in range(count):
        life = min(int(4 * rng.paretovariate(0.6)), count)
        yield start, start + life, 64 * int(2 ** rng.uniform(0, 12))


def nested(count: int, rng: random.Random) -> Iterator[Buffer]:
    layers = count // 3
    for layer in range(layers):
        back = 2 * layers - layer
        yield layer, back + rng.randint(0, 3), 256 * rng.randint(1, 4096)
        yield layer, layer + rng.randint(1, 4), 256 * rng.randint(1, 8192)
        yield back - 1, back + rng.randint(1, 4), 256 * rng.randint(1, 8192)


def tiling(count: int, rng: random.Random) -> Iterator[Buffer]:
    pieces = [(0, 4 * count, 1024)]
    while len(pieces) < count:
        weights = [(upper - lower) * size for lower, upper, size in pieces]
        lower, upper, size = pieces.pop(rng.choices(range(len(pieces)), weights)[0])
        if upper - lower > 1 and (size == 1 or rng.random() < 0.6):
            cut = rng.randrange(lower + 1, upper)
            pieces += [(lower, cut, size), (cut, upper, size)]
        else:
            cut = rng.randrange(1, max(size, 2))
            pieces += [(lower, upper, part) for part in (cut, size - cut) if part]
    rng.shuffle(pieces)
    return ((lower, upper, 1024 * size) for lower, upper, size in pieces)


if __name__ == "__main__":
    family = {"heap": heap, "nested": nested, "tiling": tiling}[sys.argv[1]]
    print("id,lower,upper,size")
    for index, buffer in enumerate(family(int(sys.argv[2]), random.Random(int(sys.argv[3])))):
        print(index, *buffer, sep=",")
