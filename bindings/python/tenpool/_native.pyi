from collections.abc import Sequence
from typing import TypeAlias

from ._types import Buffer, StepGraph

__all__ = ["VERSION", "plan", "verify"]

_Parts: TypeAlias = tuple[list[Buffer], list[tuple[str, bytes]], list[int | None], StepGraph | None]
_Fields: TypeAlias = tuple[int, int, bool, list[int], list[int], list[int]]

VERSION: str

def plan(
    parts: _Parts,
    planner: str,
    effort: str,
    capacity: int | None,
    time_limit: float | None,
    threads: int,
) -> _Fields: ...
def verify(parts: _Parts, offsets: Sequence[int], memory_of: Sequence[int] | None) -> _Fields: ...
