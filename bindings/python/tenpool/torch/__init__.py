"""Train PyTorch models within a memory budget.

    model = tenpool.torch.fit(model, budget="300MiB")
    arena = tenpool.torch.Arena()
    for x, y in data:
        with arena.step():
            model(x, y).backward()
            optimizer.step()
            optimizer.zero_grad()

`fit` lowers the peak of tensors, and `Arena` brings the process down to it. Each works alone.
"""

from .._errors import DoesNotFit
from ._arena import Arena, ArenaStatistics
from ._capture import GraphBreakWarning
from ._fitted import Fitted, fit
from ._program import MemoryPlan
from ._shim import ArenaUnavailable

__all__ = [
    "Arena",
    "ArenaStatistics",
    "ArenaUnavailable",
    "DoesNotFit",
    "Fitted",
    "GraphBreakWarning",
    "MemoryPlan",
    "fit",
]
