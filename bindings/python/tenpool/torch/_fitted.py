"""The module that `fit` returns."""

import functools
from collections.abc import Iterator
from typing import Any, Self

from torch import nn

from .._sizes import to_bytes
from ._capture import Capture
from ._program import MemoryPlan


def fit(module: nn.Module, budget: int | str) -> "Fitted":
    """Returns `module` with its forward and backward passes held to `budget`.

    The budget is bytes, or a size such as "300MiB". It covers what the two passes allocate:
    activations, outputs, gradients and kernel scratch. Parameters, inputs and the optimiser's state
    are outside it. The first call with each shape plans, and raises `DoesNotFit` if it must.
    """
    if not isinstance(module, nn.Module):
        raise TypeError(f"fit takes a torch.nn.Module, not {type(module).__name__}")
    plain = module.__wrapped__ if isinstance(module, Fitted) else module
    return Fitted(plain, to_bytes(budget))


def _delegated(name: str) -> Any:
    """A method that the wrapped module's class may have overridden."""
    return property(lambda self: getattr(self.__wrapped__, name))


class Fitted(nn.Module):
    """A module within a budget. It shares all its state with the plain one, `__wrapped__`.

    Only calling it is planned. Other methods, such as `generate`, are the plain module's.
    """

    __slots__ = ("__wrapped__", "_capture", "forward")
    __wrapped__: nn.Module
    _capture: Capture

    def __init__(self, module: nn.Module, budget: int) -> None:
        # Sharing the dictionary, and not nesting the module, keeps every parameter's name.
        capture = Capture(module, budget)
        forward = functools.wraps(module.forward)(functools.partial(capture.__call__))
        own = {"__wrapped__": module, "_capture": capture, "forward": forward}
        for name, value in (own | {"__dict__": module.__dict__}).items():
            object.__setattr__(self, name, value)

    @property
    def memory_plan(self) -> MemoryPlan | None:
        """The last call's plan. None before the first call, and where there is a graph break."""
        return self._capture.plan

    state_dict = _delegated("state_dict")
    load_state_dict = _delegated("load_state_dict")
    _load_from_state_dict = _delegated("_load_from_state_dict")

    def train(self, mode: bool = True) -> Self:
        self.__wrapped__.train(mode)
        return self

    def to(self, *arguments: Any, **keywords: Any) -> Self:
        self.__wrapped__.to(*arguments, **keywords)
        return self

    def _apply(self, *arguments: Any, **keywords: Any) -> Self:
        self.__wrapped__._apply(*arguments, **keywords)
        return self

    def __getattr__(self, name: str) -> Any:
        if name == "__deepcopy__":
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "forward":
            object.__setattr__(self, name, value)
        else:
            setattr(self.__wrapped__, name, value)

    def __getitem__(self, key: Any) -> Any:
        return self.__wrapped__[key]  # type: ignore[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__wrapped__)  # type: ignore[call-overload]

    def __len__(self) -> int:
        return len(self.__wrapped__)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return bool(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return fit, (self.__wrapped__, self._capture.budget)

    def __repr__(self) -> str:
        return f"fit({self.__wrapped__!r}, budget={self._capture.budget})"
