from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True, slots=True)
class Gap:
    """The steps from `lower` up to `upper`, in which others may use a buffer's bytes."""

    lower: int
    upper: int
    window: tuple[int, int] | None = None
    """The half-open range of the buffer's bytes that stays in use."""


@dataclass(frozen=True, slots=True)
class Buffer:
    """`size` bytes that are live from step `lower` up to but not including `upper`."""

    lower: int
    upper: int
    size: int
    _: KW_ONLY
    alignment: int = 1
    """The offset is a multiple of this."""
    offset: int | None = None
    """A fixed offset."""
    hint: int | None = None
    """A suggested offset, such as an earlier plan's."""
    memory: int | None = None
    """The memory that it must be in."""
    benefit: int | None = None
    """What a preferred memory is worth to it; by default its size."""
    gaps: Sequence[Gap] = ()
    uses: Sequence[int] = ()
    """See `used_by`."""
    weight_gradient: bool = False
    """A mark that only the planner nntrainer-v2 reads."""

    @classmethod
    def used_by(cls, steps: Iterable[int], size: int, **constraints: Any) -> Self:
        """A buffer that exactly these steps of a `StepGraph` read or write."""
        uses = tuple(steps)
        return cls(min(uses, default=0), max(uses, default=-1) + 1, size, uses=uses, **constraints)


@dataclass(frozen=True, slots=True, eq=False)
class Columns:
    """Many buffers as NumPy arrays of integers, named as in `Buffer`.

    One number stands for a whole column. In the last four, -1 stands for None.
    """

    lower: "ArrayLike"
    upper: "ArrayLike"
    size: "ArrayLike"
    _: KW_ONLY
    alignment: "ArrayLike | None" = None
    offset: "ArrayLike | None" = None
    hint: "ArrayLike | None" = None
    memory: "ArrayLike | None" = None
    benefit: "ArrayLike | None" = None


@dataclass(frozen=True, slots=True)
class StepGraph:
    """`count` steps that may run concurrently, except that an edge (a, b) ends a before b starts.

    Every edge leads to a higher step.
    """

    count: int
    edges: Sequence[tuple[int, int]]


@dataclass(frozen=True, slots=True)
class Plan:
    """A plan that passed the verifier, as `plan` and `verify` return it."""

    arena_bytes: int
    """The bytes needed, in all memories together."""
    lower_bound: int
    """The most bytes live at one step."""
    optimal: bool
    """True if no better plan exists; false if that is unknown."""
    memory_bytes: list[int]
    """The bytes needed in each memory."""
    memory_of: list[int] = field(repr=False)
    """Each buffer's memory."""
    offsets: list[int] = field(repr=False)
    """Each buffer's offset from the start of its memory."""
