from collections.abc import Iterable, Sequence
from typing import Literal, Self

from . import _native
from ._problem import Problem, parts
from ._types import Buffer, Columns, StepGraph


class Stacking:
    """Which buffer lies below which: a verified plan for every size up to the buffers' own."""

    def __init__(
        self,
        maxima: Iterable[Buffer] | Columns | Problem,
        typical: Iterable[Iterable[int]] = (),
        *,
        steps: StepGraph | None = None,
        planner: str = "auto",
        effort: Literal["fast", "normal"] = "normal",
        capacity: int | None = None,
        time_limit: float | None = None,
        threads: int = 0,
    ) -> None:
        """Plans the maxima, in one memory, with the options of `plan`.

        Args:
            typical: Lists with a size for every buffer. The stacking is tight at and around them.

        Raises:
            As `plan`, and InvalidProblem for typical sizes that `place` would refuse.
        """
        settings = planner, effort, capacity, time_limit, threads
        self._native = _native.Stacking(parts(maxima, (), steps), list(typical), settings)

    @classmethod
    def from_sequences(
        cls,
        maxima: Iterable[Buffer] | Columns | Problem,
        sequences: Sequence[Sequence[int]],
        *,
        steps: StepGraph | None = None,
    ) -> Self:
        """Restores a stacking from its `sequences` without planning, and verifies it.

        Raises:
            InvalidProblem, if the sequences are not a safe stacking of these buffers.
        """
        stacking = cls.__new__(cls)
        stacking._native = _native.Stacking.from_sequences(parts(maxima, (), steps), sequences)
        return stacking

    @property
    def arena_bytes(self) -> int:
        """The ceiling: no sizes within the maxima need a larger arena."""
        return self._native.arena_bytes()

    @property
    def sequences(self) -> list[list[int]]:
        """What to store: a few lists of the buffers that are not empty, each from the bottom up."""
        return self._native.sequences()

    def place(self, sizes: Iterable[int]) -> tuple[list[int], int]:
        """Returns each buffer's offset at these sizes, and the arena that they need.

        Raises:
            InvalidProblem, for another number of sizes or one above its maximum.
        """
        return self._native.place(sizes)
