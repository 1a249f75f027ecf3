"""A memory planning algorithm for ExecuTorch.

    MemoryPlanningPass(memory_planning_algo=tenpool.executorch.algorithm)

Use `functools.partial` to give it options of `tenpool.plan`, such as `time_limit`.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from . import Buffer, InvalidProblem, plan

if TYPE_CHECKING:
    from executorch.exir.tensor import TensorSpec

__all__ = ["algorithm"]

# ExecuTorch reserves arena 0 for constants.
_DEFAULT_ARENA = 1


def algorithm(
    alignment: int,
    specs: Iterable["TensorSpec"],
    graph_module: Any,
    graph_signature: Any = None,
    extra_padding: int = 0,
    **options: Any,
) -> list[int]:
    """Sets each spec's `mem_id` and `mem_offset`, and returns the bytes of each arena."""
    arenas = _families_by_arena(specs, alignment)
    # The bodies of control flow were planned first, at the bottom of each arena.
    sizes = list(getattr(graph_module, "input_mem_buffer_sizes", None) or [])
    sizes += [0] * (max([_DEFAULT_ARENA, *arenas]) + 1 - len(sizes))
    for arena, families in arenas.items():
        buffers = {root: _buffer(root, family, alignment) for root, family in families.items()}
        # The specs come as a set, and the plan should not depend on its order.
        roots = sorted(buffers, key=lambda r: (buffers[r].lower, buffers[r].upper, buffers[r].size))
        result = plan([buffers[root] for root in roots], **options)
        base = sizes[arena] + -sizes[arena] % alignment
        for root, offset in zip(roots, result.offsets, strict=True):
            for spec, inside in families[root].items():
                spec.mem_id, spec.mem_obj_id = arena, None
                spec.mem_offset = base + offset + inside if buffers[root].size else base
        sizes[arena] = base + result.arena_bytes + extra_padding
    return sizes


def _families_by_arena(
    specs: Iterable["TensorSpec"], alignment: int
) -> dict[int, dict["TensorSpec", dict["TensorSpec", int]]]:
    """For each arena and each spec that owns storage in it, the offset of every spec inside."""
    arenas: dict[int, dict[TensorSpec, dict[TensorSpec, int]]] = defaultdict(dict)
    for spec in specs:
        spec.realign(alignment)
        root, inside, seen = spec, 0, {spec}
        while (base := getattr(root, "storage_base", None)) is not None:
            if base in seen:
                raise InvalidProblem(f"{spec} lies inside itself")
            seen.add(base)
            root, inside = base, inside + root.storage_base_offset
        arena = _DEFAULT_ARENA if root.mem_id is None else root.mem_id
        arenas[arena].setdefault(root, {})[spec] = inside
    return arenas


def _buffer(root: "TensorSpec", family: dict["TensorSpec", int], alignment: int) -> Buffer:
    if root not in family:
        raise InvalidProblem(f"{root} holds planned tensors, but is not planned itself")
    for spec, inside in family.items():
        if inside % alignment or not 0 <= inside <= root.allocated_memory - spec.allocated_memory:
            raise InvalidProblem(f"{spec} is misaligned in its storage, or passes its end")
    lower = min(spec.lifetime[0] for spec in family)
    # ExecuTorch's lifetimes include their last step.
    upper = max(spec.lifetime[1] for spec in family) + 1
    return Buffer(lower, upper, root.allocated_memory, alignment=alignment)
