"""Problems with names: their files, and reports on their plans."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Self

from . import _native
from ._errors import InvalidProblem
from ._types import Buffer, Columns, Gap, Plan, StepGraph

Path = str | os.PathLike[str]


class Problem:
    """Buffers with names, and their memories and steps. `plan` and `verify` take it whole."""

    def __init__(
        self,
        buffers: Iterable[Buffer] | Columns,
        *,
        names: Iterable[str] = (),
        memories: Iterable[int | None] = (),
        steps: StepGraph | None = None,
    ) -> None:
        """A name that is missing, empty or taken gets `#` and its buffer's index appended."""
        self._native = _native.Problem(parts(buffers, memories, steps), list(names))

    @classmethod
    def _of(cls, native: _native.Problem) -> Self:
        problem = cls.__new__(cls)
        problem._native = native
        return problem

    @cached_property
    def buffers(self) -> Sequence[Buffer]:
        """The buffers, in the order of a plan's offsets."""
        return tuple(
            Buffer(
                lower,
                upper,
                size,
                alignment=alignment,
                offset=offset,
                hint=hint,
                memory=memory,
                benefit=benefit,
                gaps=tuple(Gap(*gap) for gap in gaps),
                uses=tuple(uses),
                weight_gradient=mark,
            )
            for lower, upper, size, constraints, gaps, uses, mark in self._native.buffers()
            for alignment, offset, hint, memory, benefit in [constraints]
        )

    @cached_property
    def names(self) -> Sequence[str]:
        """Each buffer's name."""
        return tuple(self._native.names())

    @property
    def memories(self) -> dict[str, int | None]:
        """Each memory's capacity by its name, the most preferred first."""
        return dict(self._native.memories())

    @property
    def steps(self) -> StepGraph | None:
        """The dependency graph, if steps may run concurrently."""
        steps = self._native.steps()
        return StepGraph(*steps) if steps else None

    @property
    def lower_bound(self) -> int:
        """The most bytes live at one step."""
        return self._native.lower_bound()

    @property
    def earlier_bytes(self) -> int:
        """What a snapshot held before its recording. No buffer has it, but a capacity counts it."""
        return self._native.earlier_bytes()

    @property
    def remarks(self) -> list[str]:
        """Choices made in reading the file, such as which of a snapshot's devices."""
        return self._native.remarks()

    def write(self, path: Path, plan: Plan | None = None) -> None:
        """Writes a .csv or .json file, with `plan`'s offsets if given. A failure changes nothing.

        Raises:
            InvalidPlan, InvalidFile if the format cannot hold the problem, or OSError.
        """
        self._native.write(path, _placement(plan) if plan else None)


def read_problem(
    path: Path,
    *,
    unpin: bool = False,
    memories: Mapping[str, int | None] | None = None,
    device: int | None = None,
) -> Problem:
    """Reads a .csv or .json problem, or a PyTorch memory snapshot (.pickle), as the command does.

    Args:
        unpin: Frees the offsets in the file, which are otherwise fixed.
        memories: Capacities by name, the most preferred first.
        device: Which device of a snapshot; by default, the first that allocates.

    Raises:
        InvalidFile, or OSError.
    """
    reading = unpin, list((memories or {}).items()), device
    return Problem._of(_native.Problem.read(path, reading))


def read_plan(
    path: Path, *, memories: Mapping[str, int | None] | None = None
) -> tuple[Problem, Plan]:
    """Reads a .csv or .json plan and verifies it.

    Raises:
        InvalidFile, InvalidPlan, or OSError.
    """
    native, fields = _native.Problem.read_plan(path, (False, list((memories or {}).items()), None))
    return Problem._of(native), Plan(*fields)


class Report:
    """A plan as a summary, which `str` gives, an interactive page or a picture."""

    def __init__(
        self,
        problem: Problem,
        plan: Plan | Iterable[int],
        *,
        title: str = "plan",
        capacity: int | None = None,
        facts: Iterable[tuple[str, str, str]] = (),
    ) -> None:
        """`plan` may be bare offsets. If they break rules, the report shows where.

        Args:
            capacity: Drawn as a line.
            facts: Further lines of the summary, as label, value and detail.
        """
        self._problem = problem._native
        self._plan = _placement(plan) if isinstance(plan, Plan) else (list(plan), [], False)
        self._heading = title, capacity, list(facts)

    def __str__(self) -> str:
        return self._problem.report(self._plan, self._heading, None)

    def write(self, path: Path) -> None:
        """Writes an .html page, which loads nothing from the network, or an .svg picture."""
        self._problem.report(self._plan, self._heading, path)


def _placement(plan: Plan) -> "_native._Placement":
    return plan.offsets, plan.memory_of, plan.optimal


def parts(
    buffers: Iterable[Buffer] | Columns | Problem,
    memories: Iterable[int | None],
    steps: StepGraph | None,
) -> "_native._Parts":
    capacities = list(memories)
    if isinstance(buffers, Problem):
        if capacities or steps:
            raise InvalidProblem("a Problem has its own memories and steps")
        return [], [], [], None, buffers._native
    if isinstance(buffers, Columns):
        return [], _packed(buffers), capacities, steps, None
    return list(buffers), [], capacities, steps, None


def _packed(columns: Columns) -> list[tuple[str, bytes]]:
    import numpy as np

    packed, count = [], np.size(columns.lower)
    for field in dataclasses.fields(columns):
        values = getattr(columns, field.name)
        if values is None and field.default is None:
            continue
        array = np.asarray(values)
        if array.shape not in [(), (count,)]:
            raise InvalidProblem(f"{field.name} has the shape {array.shape}, not ({count},)")
        if array.size and (array.dtype.kind not in "iu" or int(array.max()) >= 1 << 63):
            raise InvalidProblem(f"{field.name} holds values that are not 64-bit signed integers")
        packed.append((field.name, np.broadcast_to(array.astype(np.int64), count).tobytes()))
    return packed
