"""The scheduler: order, in-place steps, recomputation and swapping, from sizes and costs alone.

>>> from tenpool.schedule import Graph
>>> graph = Graph()
>>> skip, narrow, mixed = graph.value(400), graph.value(100), graph.value(100)
>>> widen = graph.step(1.0, writes=[skip])
>>> _ = graph.step(1.0, reads=[skip], writes=[narrow])
>>> _ = graph.step(1.0, reads=[narrow], writes=[mixed], scratch=300)
>>> _ = graph.step(1.0, reads=[mixed, skip], writes=[graph.value(100, "output")], in_place=[(0, 0)])
>>> graph.schedule().peak_bytes
900
>>> graph.schedule(budget=500).recomputed == [widen]
True
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from . import _native
from ._errors import InvalidProblem, over_budget
from ._problem import Problem
from ._sizes import to_bytes

__all__ = ["Entry", "Graph", "Kind", "Place", "Refusal", "Schedule", "Storage"]

Kind = Literal["temporary", "output", "input", "external", "state", "swappable", "streamed"]


class Place(NamedTuple):
    """The bytes of one operand: `size` of them, from `offset` in `Schedule.storages[storage]`."""

    storage: int
    offset: int
    size: int


@dataclass(frozen=True, slots=True)
class Entry:
    """One run of a step. Operands are in the step's own order."""

    step: int
    recomputation: bool
    """Whether an earlier entry ran the same step."""
    reads: list[Place]
    writes: list[Place]
    updates: list[Place]
    scratch: Place | None
    in_place: tuple[int, int] | None
    """The request that was granted: that read and that write have the same place."""
    parts_in_place: list[bool]
    """For a concatenation, whether each part lies in the result already."""


@dataclass(frozen=True, slots=True)
class Storage:
    """Memory that one or more values use. Times are positions in `Schedule.entries`."""

    size: int
    kind: Literal["temporary", "output", "scratch", "external", "state", "streamed"]
    value: int | None
    """The external, state or streamed value that it holds."""
    uses: list[int]
    live: range
    idle: list[range]
    """The parts of `live` that it spends swapped out."""


class Refusal(NamedTuple):
    """An in-place request that was not granted."""

    entry: int
    request: tuple[int, int]
    reason: str


class Schedule:
    """Entries to run in order, as `Graph.schedule` returns them. It has passed the replay."""

    peak_bytes: int
    """The most bytes resident at any entry, external values aside."""
    seconds: float
    """The estimated time of one run."""
    added_seconds: float
    """The part of `seconds` spent on recomputation and transfers."""

    def __init__(self, native: _native.Schedule) -> None:
        self._native = native
        self.peak_bytes, self.seconds, self.added_seconds = native.figures()

    def __repr__(self) -> str:
        return f"Schedule(peak_bytes={self.peak_bytes}, added_seconds={self.added_seconds:g})"

    @cached_property
    def entries(self) -> list[Entry]:
        """Every step once, and recomputations."""
        entries = []
        for step, repeat, operands, scratch, in_place, parts in self._native.entries():
            reads, writes, updates = ([Place(*place) for place in group] for group in operands)
            room = Place(*scratch) if scratch else None
            entries.append(Entry(step, repeat, reads, writes, updates, room, in_place, parts))
        return entries

    @cached_property
    def storages(self) -> list[Storage]:
        """Every storage, external ones included."""
        return [
            Storage(size, kind, value, uses, range(*live), [range(*span) for span in idle])
            for size, kind, value, uses, live, idle in self._native.storages()
        ]

    @property
    def recomputed(self) -> list[int]:
        """The steps that run again, once for each repeat."""
        return [entry.step for entry in self.entries if entry.recomputation]

    @property
    def refusals(self) -> list[Refusal]:
        """Every in-place request that was not granted."""
        return [Refusal(*refusal) for refusal in self._native.refusals()]

    @property
    def waits(self) -> list[tuple[int, int]] | None:
        """If concurrent, the pairs of entries in which the first ends before the second starts."""
        return self._native.waits()

    def place_of(self, value: int) -> Place | None:
        """Where a value that outlasts the run lies, or where to write an input before it."""
        place = self._native.place_of(value)
        return Place(*place) if place else None

    def to_problem(self, names: Sequence[str] = ()) -> tuple[Problem, list[int]]:
        """The placement problem, and each buffer's storage. `names` are the storages'."""
        native, storages = self._native.problem(list(names))
        return Problem._of(native), storages


class Graph:
    """Values and steps, added in an order in which they could run, and known by their indices.

    A call that is refused raises `InvalidProblem` and changes nothing.
    """

    def __init__(self) -> None:
        self._native = _native.Graph()

    def value(self, size: int, kind: Kind = "temporary", *, load_seconds: float = 0.0) -> int:
        """Adds a value. "swappable" is state that may swap; `load_seconds` is for "streamed"."""
        return _add(self._native.value, size, kind, load_seconds)

    def view(self, source: int, offset: int, size: int) -> int:
        """Adds a name for a range of a value or view. It keeps the whole value alive."""
        return _add(self._native.view, source, offset, size)

    def mark_output(self, value: int) -> None:
        """Keeps a value, or the whole value behind a view, to the end."""
        _add(self._native.mark_output, value)

    def step(
        self,
        seconds: float,
        *,
        reads: Iterable[int] = (),
        writes: Iterable[int] = (),
        updates: Iterable[int] = (),
        scratch: int = 0,
        in_place: Iterable[tuple[int, int]] = (),
        repeatable: bool = True,
        concatenation: bool = False,
    ) -> int:
        """Adds a step.

        Args:
            updates: External or state values that it changes.
            scratch: The bytes that it needs only while it runs.
            in_place: Offers to write a result over an input, as positions in `reads` and `writes`.
            concatenation: The only result is the reads laid end to end.
        """
        operands, traits = [[*reads], [*writes], [*updates]], (repeatable, concatenation)
        return _add(self._native.step, seconds, operands, scratch, [*in_place], traits)

    def schedule(
        self,
        budget: int | str | None = None,
        *,
        reorder: bool = True,
        alias: bool = True,
        negligible_share: float = 0.02,
        recompute: bool = True,
        attempts: int = 1,
        swap: bool = False,
        swap_bytes_per_second: float = 1e9,
        look_ahead: int = 1,
        alignment: int = 1,
        concurrent: bool = False,
    ) -> Schedule:
        """Decides what runs when, within `budget`: bytes, or a size such as "64MiB".

        The same graph and options always give the same schedule.

        Raises:
            DoesNotFit: With `smallest_bytes`, from which every budget succeeds.
        """
        limit = None if budget is None else to_bytes(budget)
        options = {
            "budget": limit,
            "reorder": reorder,
            "alias": alias,
            "negligible_share": negligible_share,
            "recompute": recompute,
            "attempts": attempts,
            "swap": swap,
            "swap_bytes_per_second": swap_bytes_per_second,
            "look_ahead": look_ahead,
            "alignment": alignment,
            "concurrent": concurrent,
        }
        schedule = Schedule(self._native.schedule(options))
        if limit is not None and schedule.peak_bytes > limit:
            problem, _ = schedule.to_problem()
            raise over_budget(limit, schedule.peak_bytes, *problem._native.peak())
        return schedule


def _add(method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except OverflowError as error:
        raise InvalidProblem("a size or an index is negative, or passes 64 bits") from error
