"""Serves a step's CPU tensors from one planned block, through tenpool's C interface."""

import contextlib
import ctypes
import dataclasses
import functools
import gc
import threading
import warnings
import weakref
from collections.abc import Iterator
from ctypes import byref, c_bool, c_char_p, c_size_t, c_uint64, c_void_p
from typing import Any

import torch

from .. import _native
from .._errors import Error
from . import _shim

# Smaller tensors are mostly scalars, which come and go, and outlive steps.
_SMALLEST_BYTES = 256
# The first key of tenpool_allocator_get. The others follow as in ArenaStatistics.
_TENPOOL_SERVED = 100

# Calls keep the GIL, so that no other thread forks during one.
_api = ctypes.PyDLL(_native.__file__)
_api.tenpool_last_error.restype = c_char_p
_installing = threading.Lock()


@dataclasses.dataclass(frozen=True)
class ArenaStatistics:
    """What became of the requests in all steps so far. Only `served` ones were in the block."""

    served: int
    recorded: int
    """Made before there was a plan."""
    departed: int
    """Not foreseen by the plan, or their place was still taken."""
    outliving: int
    """Left out of the plan, because they outlived the recorded step."""
    other_threads: int
    small: int
    """Below 256 bytes."""
    plans: int
    """The plans made: one, and one more for each lasting change."""
    block_bytes: int
    lower_bound: int
    """The most bytes that the plan has live at once."""


class Arena:
    """Records what a step allocates on the CPU, plans it, and serves later steps from one block.

    A step may depart from the recording in any way. Such requests go to the ordinary allocator,
    and a change that lasts is planned again.

    Raises:
        ArenaUnavailable: If the part that is compiled for the installed PyTorch cannot be built.
    """

    def __init__(self) -> None:
        with _installing:
            self._shim = shim = _installed_shim()
        self._allocator = allocator = c_void_p()
        source = _table(None, shim.source_allocate, shim.source_free, shim.source_discard)
        sizes = c_size_t(shim.alignment()), c_size_t(_SMALLEST_BYTES)
        _check(_api.tenpool_allocator_new(source, *sizes, byref(allocator)))
        shim.open_arena(allocator)
        weakref.finalize(self, _close, shim, allocator).atexit = False

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        """Marks one step of this thread's. A process runs one step at a time."""
        shim, allocator = self._shim, self._allocator
        plans = self.statistics.plans
        gpu_requests = _gpu_requests() if plans == 0 else None
        if not shim.switch_arena(None, allocator):
            raise Error("a step of an Arena has begun already")
        finish = _api.tenpool_allocator_abandon_step
        try:
            _check(_api.tenpool_allocator_begin_step(allocator))
            yield
            finish = _api.tenpool_allocator_end_step
        finally:
            finish(allocator)
            shim.switch_arena(allocator, None)
        if self.statistics.plans != plans:
            # Give back what recording, and anything done only once, left in the heap.
            gc.collect()
            shim.trim_heap()
        if gpu_requests is not None and _gpu_requests() > gpu_requests:
            warnings.warn("Arena places only CPU tensors; this step uses CUDA", stacklevel=3)

    @property
    def statistics(self) -> ArenaStatistics:
        """The counts so far, and the size of the block."""
        values = [c_uint64() for _ in dataclasses.fields(ArenaStatistics)]
        for key, value in enumerate(values, _TENPOOL_SERVED):
            _check(_api.tenpool_allocator_get(self._allocator, key, byref(value)))
        return ArenaStatistics(*(value.value for value in values))

    def reset(self) -> None:
        """Frees the block, as soon as no tensor lies in it. The next step is recorded again."""
        _check(_api.tenpool_allocator_forget(self._allocator))

    def __reduce__(self) -> tuple[Any, ...]:
        return Arena, ()


@functools.cache
def _installed_shim() -> ctypes.PyDLL:
    shim = _shim.load()
    shim.install.restype = shim.switch_arena.restype = c_bool
    shim.alignment.restype = c_size_t
    names = "allocate", "deallocate", "get", "free"
    if not shim.install(_table(*(getattr(_api, f"tenpool_allocator_{name}") for name in names))):
        raise _shim.ArenaUnavailable("another CPU allocator is installed, and cannot be wrapped")
    return shim


def _gpu_requests() -> int:
    statistics = torch.cuda.memory_stats() if torch.cuda.is_initialized() else {}
    return statistics.get("allocation.all.allocated", 0)


def _table(*pointers: Any) -> ctypes.Array[c_void_p]:
    """A C structure of pointers."""
    return (c_void_p * len(pointers))(*(ctypes.cast(pointer, c_void_p) for pointer in pointers))


def _check(status: int) -> None:
    if status != 0:
        raise Error(_api.tenpool_last_error().decode())


def _close(shim: ctypes.PyDLL, allocator: c_void_p) -> None:
    _api.tenpool_allocator_forget(allocator)
    shim.close_arena(allocator)
