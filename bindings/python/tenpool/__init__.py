"""Static memory planning: choose buffers' offsets so that the arena is as small as it can be.

>>> import tenpool
>>> buffers = [tenpool.Buffer(0, 2, 64), tenpool.Buffer(1, 3, 32), tenpool.Buffer(2, 4, 64)]
>>> tenpool.plan(buffers).arena_bytes
96
"""

from collections.abc import Iterable
from typing import Literal

from . import _native
from ._errors import DoesNotFit, Error, InvalidFile, InvalidPlan, InvalidProblem
from ._problem import Problem, Report, read_plan, read_problem
from ._problem import parts as _parts
from ._stacking import Stacking
from ._types import Buffer, Columns, Gap, Plan, StepGraph

__all__ = [
    "Buffer",
    "Columns",
    "DoesNotFit",
    "Error",
    "Gap",
    "InvalidFile",
    "InvalidPlan",
    "InvalidProblem",
    "Plan",
    "Problem",
    "Report",
    "Stacking",
    "StepGraph",
    "plan",
    "read_plan",
    "read_problem",
    "verify",
]
__version__ = _native.VERSION


def plan(
    buffers: Iterable[Buffer] | Columns | Problem,
    *,
    memories: Iterable[int | None] = (),
    steps: StepGraph | None = None,
    planner: str = "auto",
    effort: Literal["fast", "normal"] = "normal",
    capacity: int | None = None,
    time_limit: float | None = None,
    threads: int = 0,
) -> Plan:
    """Places the buffers and verifies the result. Other threads run meanwhile; Ctrl-C stops it.

    Args:
        memories: Each memory's capacity, or None for no limit; the most preferred first.
        steps: Replaces the single order of steps by a dependency graph.
        planner: A name that `tenpool compare` lists.
        effort: "fast" is heuristics only; "normal" adds a search of a few seconds at most.
        capacity: The most bytes the arena may have. Planning stops once a plan fits.
        time_limit: Seconds to search, in place of a repeatable amount of work.
        threads: The most to use; 0 is one per core. The plan does not depend on it.

    Raises:
        InvalidProblem, DoesNotFit, or Error if `planner` cannot honour a constraint.
    """
    parts = _parts(buffers, memories, steps)
    return Plan(*_native.plan(parts, (planner, effort, capacity, time_limit, threads)))


def verify(
    buffers: Iterable[Buffer] | Columns | Problem,
    offsets: Iterable[int],
    *,
    memory_of: Iterable[int] | None = None,
    memories: Iterable[int | None] = (),
    steps: StepGraph | None = None,
) -> Plan:
    """Checks a plan made elsewhere, which has an offset, and perhaps a memory, for each buffer.

    Raises:
        InvalidProblem, or InvalidPlan for the first rule that is broken.
    """
    chosen = None if memory_of is None else list(memory_of)
    try:
        return Plan(*_native.verify(_parts(buffers, memories, steps), list(offsets), chosen))
    except OverflowError as error:
        invalid = InvalidPlan("an offset or a memory is negative, or does not fit in 64 bits")
        invalid.buffers = []
        raise invalid from error
