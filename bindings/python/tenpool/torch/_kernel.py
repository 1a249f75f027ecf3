"""One of PyTorch's operators with all its arguments fixed, except for the tensors' contents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload

from ._views import Storage, View


@dataclass(frozen=True, slots=True)
class Operand:
    """Stands for a tensor: a view of one of the storages that a kernel reads or makes."""

    storage: int
    view: View


class Overwrite(NamedTuple):
    """A form of an operator that writes its result over `operand`."""

    operator: OpOverload
    operand: Operand
    keyword: str | None
    """The name of the `out` argument; None if it changes its first argument."""


@dataclass(eq=False, slots=True)
class Kernel:
    operator: OpOverload
    arguments: list[Any]
    keywords: dict[str, Any]
    reads: list[Storage]
    changes: list[int]
    """The positions in `reads` of the storages that it changes."""

    # What a probe finds.
    returns: Any = None
    """What it returns, with operands that count through `reads` and then `makes`."""
    makes: list[Storage] = field(default_factory=list)
    handles: list[int] = field(default_factory=list)
    """For each of `makes`, the position of its handle among the flattened results."""
    overwrites: dict[int, Overwrite] = field(default_factory=dict)
    generator: torch.Generator | None = None
    """What it draws from, if it is random."""
    scratch: int = 0
    seconds: float = 0.0

    def bind(self, handles: Sequence[Tensor]) -> tuple[list[Any], dict[str, Any]]:
        def tensor(operand: Operand) -> Tensor:
            return self.reads[operand.storage].view(handles[operand.storage], operand.view)

        keywords = {name: substitute(value, tensor) for name, value in self.keywords.items()}
        return substitute(self.arguments, tensor), keywords

    def run(self, handles: list[Tensor], surrendered: int | None) -> list[Tensor]:
        """Returns the new contents of what it changes, and then what it makes.

        Only the storage at the position `surrendered` is really written to.
        """
        for position in self.changes:
            if position != surrendered:
                handles[position] = self.reads[position].copy(handles[position])
        arguments, keywords = self.bind(handles)
        if surrendered is not None and not self.changes:
            operator, operand, keyword = self.overwrites[surrendered]
            target = self.reads[surrendered].view(handles[surrendered], operand.view)
            if keyword:
                keywords[keyword] = target
            operator(*arguments, **keywords)
            return [target]
        results = flatten(self.operator(*arguments, **keywords))
        written = [handles[position] for position in self.changes]
        for position, storage in zip(self.handles, self.makes, strict=True):
            result = results[position]
            if result.stride() != storage.handle.stride:
                # A setting has changed since the probe, and views count on the old layout.
                result = storage.holding(storage.flat().empty()).copy_(result)
            written.append(result)
        return written


def substitute(value: Any, replace: Callable[[Any], Any], kind: type = Operand) -> Any:
    """`value` with each `kind` in it, or in its lists and tuples, replaced."""
    if isinstance(value, kind):
        return replace(value)
    if type(value) in (list, tuple):
        return type(value)([substitute(item, replace, kind) for item in value])
    return value


def flatten(value: Any) -> list[Any]:
    if type(value) in (list, tuple):
        return [leaf for item in value for leaf in flatten(item)]
    return [value]
