"""Runs each distinct kernel on stand-in data, to learn its results' layouts, scratch and time.

Only the real kernel knows these: they depend on the device, its libraries and the thread count.
"""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C._profiler import ProfilerConfig, ProfilerState, _ExperimentalConfig

from . import _operators
from ._kernel import Kernel, Operand, flatten, substitute
from ._views import Storage, Untraceable, View

# Kernels are remembered between graphs, up to this many.
_MAX_KNOWN = 10_000
_known: dict[tuple[Any, ...], Kernel] = {}


@contextlib.contextmanager
def kernels_only() -> Iterator[None]:
    """Runs operators as they were recorded: beneath autograd and autocast."""
    # Some kernels keep what their gradient needs only in grad mode.
    with torch._C._AutoDispatchBelowADInplaceOrView(), torch._C._DisableAutocast():
        with torch.enable_grad():
            yield


def settings() -> tuple[Any, ...]:
    """What else decides which kernels run, and how much scratch they take."""
    cuda, cudnn = torch.backends.cuda, torch.backends.cudnn
    return (
        torch.get_num_threads(),
        torch.get_default_dtype(),
        torch.are_deterministic_algorithms_enabled(),
        torch.backends.mkldnn.enabled,
        (cudnn.enabled, cudnn.benchmark, cudnn.deterministic),
        (cuda.flash_sdp_enabled(), cuda.mem_efficient_sdp_enabled(), cuda.cudnn_sdp_enabled()),
    )


def probed(kernel: Kernel, given: Sequence[Tensor | None]) -> Kernel:
    """`kernel` or its like, probed. `given` has the handles of those reads that exist already."""
    # As text, because 1, 1.0 and True are equal.
    key = kernel.operator, repr((kernel.arguments, kernel.keywords, kernel.reads)), settings()
    if known := _known.get(key):
        return known
    # Checks return nothing and take no memory, and stand-in data would fail them.
    if kernel.changes or kernel.operator._schema.returns:
        with kernels_only():
            try:
                _probe(kernel, given, integer=0)
            except torch.OutOfMemoryError:
                raise
            except RuntimeError:
                # Zero is the one safe index, and the one unsafe divisor.
                _probe(kernel, given, integer=1)
    if len(_known) >= _MAX_KNOWN:
        _known.clear()
    _known[key] = kernel
    return kernel


def _probe(kernel: Kernel, given: Sequence[Tensor | None], integer: int) -> None:
    handles = [
        _stand_in(storage, integer) if handle is None or position in kernel.changes else handle
        for position, (storage, handle) in enumerate(zip(kernel.reads, given, strict=True))
    ]
    arguments, keywords = kernel.bind(handles)
    run = partial(kernel.operator, *arguments, **keywords)
    values = _operators.named(kernel.operator, arguments, keywords)
    device = torch.device(values.get("device") or (handles[0].device if handles else "cpu"))
    generator = values.get("generator") or _default_generator(device)
    state = generator.get_state()
    try:
        layouts = [View.of(tensor) for tensor in flatten(arguments) if isinstance(tensor, Tensor)]
        _describe(kernel, handles, run())
        if layouts != [View.of(each) for each in flatten(arguments) if isinstance(each, Tensor)]:
            raise Untraceable(f"{kernel.operator} resizes an argument")
        if _operators.may_draw(kernel) or not torch.equal(state, generator.get_state()):
            kernel.generator = generator
        kernel.scratch = _scratch(run)
        kernel.seconds = min(_seconds(run, device) for _ in range(2))
    finally:
        generator.set_state(state)
    for overwrite in _operators.overwrites(kernel):
        position = overwrite.operand.storage
        own = list(handles)
        if given[position] is not None:
            own[position] = _stand_in(kernel.reads[position], integer)
        kernel.overwrites[position] = overwrite
        # Some forms only copy the ordinary result, or refuse a Python number.
        try:
            is_useful = _scratch(partial(kernel.run, own, position)) <= kernel.scratch
        except RuntimeError:
            is_useful = False
        if not is_useful:
            del kernel.overwrites[position]


def _stand_in(storage: Storage, integer: int) -> Tensor:
    flat = storage.flat().empty()
    if flat.is_floating_point() or flat.is_complex():
        return storage.holding(flat.fill_(0.5))
    return storage.holding(flat.fill_(flat.dtype == torch.bool or integer))


def _default_generator(device: torch.device) -> torch.Generator:
    if device.type in ("cpu", "meta"):
        return torch.default_generator
    module = torch.get_device_module(device)
    if not hasattr(module, "default_generators"):
        raise Untraceable(f"{device.type} has no generators to replay")
    module.init()
    index = module.current_device() if device.index is None else device.index
    return module.default_generators[index]


def _describe(kernel: Kernel, handles: list[Tensor], returned: Any) -> None:
    positions = {handle.untyped_storage()._cdata: at for at, handle in enumerate(handles)}
    kernel.makes, kernel.handles = [], []
    for at, result in enumerate(flatten(returned)):
        if isinstance(result, Tensor):
            view, storage = View.of(result), result.untyped_storage()
            if storage._cdata not in positions:
                positions[storage._cdata] = len(handles) + len(kernel.makes)
                kernel.makes.append(Storage(storage.nbytes(), view))
                kernel.handles.append(at)

    def operand(result: Tensor) -> Operand:
        position = positions[result.untyped_storage()._cdata]
        if position < len(handles) and position not in kernel.changes:
            raise Untraceable(f"{kernel.operator} returns a view without saying so")
        return Operand(position, View.of(result))

    kernel.returns = substitute(returned, operand, Tensor)


def _scratch(run: Callable[[], object]) -> int:
    """The most that `run` has allocated at once, beyond what it returns."""
    # Unlike the newer profiler, this one starts in microseconds and belongs to its thread.
    shapes, memory, stacks, flops, modules = False, True, False, False, False
    torch.autograd._enable_profiler_legacy(
        ProfilerConfig(
            ProfilerState.CPU, shapes, memory, stacks, flops, modules, _ExperimentalConfig()
        )
    )
    try:
        results = run()
    finally:
        threads = torch.autograd._disable_profiler_legacy()
    del results
    events = [event for events in threads for event in events if event.kind() == "memory_alloc"]
    sizes = (event.cpu_memory_usage() + event.cuda_memory_usage() for event in events)
    levels = list(itertools.accumulate(sizes, initial=0))
    return max(levels) - levels[-1]


def _seconds(run: Callable[[], object], device: torch.device) -> float:
    def now() -> float:
        if device.type not in ("cpu", "meta"):
            torch.get_device_module(device).synchronize(device)
        return time.perf_counter()

    start = now()
    run()
    return now() - start
