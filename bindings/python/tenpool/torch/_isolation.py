"""Keeps tracing apart from the state of the thread that asks for it."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch.utils._python_dispatch import _disable_current_modes

from ._views import Untraceable

T = TypeVar("T")


def isolated(work: Callable[[], T], forward: bool) -> T:
    """Runs `work` out of sight of the caller's profiler, hooks and modes, and restores them.

    A `forward` pass has the caller's grad mode and autocast, and a backward pass has neither.
    """
    devices = {"cpu", str(torch.accelerator.current_accelerator() or "cpu")}
    cached, grad_enabled = torch.is_autocast_cache_enabled(), torch.is_grad_enabled()
    casts = [(d, torch.get_autocast_dtype(d), torch.is_autocast_enabled(d)) for d in devices]
    gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else -1

    def run() -> T:
        with contextlib.ExitStack() as stack:
            stack.enter_context(_disable_current_modes())
            stack.enter_context(torch.cuda.device(gpu))
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.set_grad_enabled(forward and grad_enabled))
            stack.enter_context(torch.autograd.set_detect_anomaly(False))
            for device, dtype, enabled in casts:
                stack.enter_context(torch.autocast(device, dtype, forward and enabled, cached))
            stack.enter_context(_same_autocast_depth())
            if torch._C._autograd._top_saved_tensors_default_hooks(True):
                stack.enter_context(torch.autograd.graph.saved_tensors_hooks(_same, _same))
            try:
                return work()
            except (Untraceable, torch.OutOfMemoryError):
                raise
            except Exception as error:
                raise Untraceable(str(error)) from error

    if not torch.autograd._profiler_enabled():
        return run()
    # A thread has one profiler, and probes need it. A new thread costs its own kernel caches.
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(run).result()


def _same(tensor: T) -> T:
    return tensor


@contextlib.contextmanager
def _same_autocast_depth() -> Iterator[None]:
    """A graph that fails inside its own autocast would keep cast weights cached for ever."""
    depth = torch.autocast_increment_nesting()
    try:
        yield
    finally:
        while torch.autocast_decrement_nesting() >= depth:
            pass
