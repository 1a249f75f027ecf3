"""Has Dynamo turn a module's Python into graphs, and notice when they no longer apply."""

import inspect
import itertools
import logging
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo
from torch import fx, nn
from torch._dynamo.exc import TorchDynamoException, TorchRuntimeError

from ._program import MemoryPlan
from ._region import Region
from ._views import Untraceable

# Capturing is quicker with fixed sizes. After this many graphs, sizes that change become variables.
_STATIC_GRAPHS = 3
# This many calls in a row that are each captured anew are worth a warning.
_RESTLESS_CALLS = 8
_SETTINGS: dict[str, Any] = {
    "recompile_limit": sys.maxsize,
    "accumulated_recompile_limit": sys.maxsize,
    "specialize_float": True,
    "skip_nnmodule_hook_guards": False,
    "optimize_ddp": False,
    "fake_tensor_cache_enabled": False,
    "use_numpy_random_stream": True,
    # Checkpoints are inlined, so their side effects happen once.
    "skip_fwd_side_effects_in_bwd_under_checkpoint": True,
}
_serial = itertools.count()


class GraphBreakWarning(UserWarning):
    """A module cannot be captured as one graph, so `fit` cannot promise the budget."""


def _enter(module: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return module.forward(*arguments, **keywords)


class _Compiler:
    """Runs modules through regions."""

    def __init__(self, budget: int, whole: bool) -> None:
        self.budget, self.whole = budget, whole
        self.plan: MemoryPlan | None = None
        self.may_vary = whole
        self._graphs = self._restless = 0
        # Dynamo keeps its graphs with the code, and its notes on sizes under the code's name.
        code = _enter.__code__.replace(co_name=f"fit_{next(_serial)}")
        enter = types.FunctionType(code, {"__name__": __name__, "__builtins__": __builtins__})
        backend = self._region
        self._static = torch.compile(enter, backend=backend, fullgraph=whole, dynamic=False)
        self._varying = torch.compile(enter, backend=backend, fullgraph=whole)
        self._settings = _SETTINGS | {"allow_rnn": whole, "suppress_errors": not whole}
        if whole:
            # A notice in transformers' forward passes would otherwise break the graph.
            names = "debug", "info", "warning", "info_once", "warning_once"
            notices = {getattr(logging.Logger, name, warnings.warn) for name in names}
            ignored = torch._dynamo.config.ignore_logging_functions
            self._settings["ignore_logging_functions"] = {*ignored, *notices, warnings.warn}

    def __call__(self, *call: Any) -> Any:
        graphs, result = self._graphs, self._run(call)
        self._restless = self._restless + 1 if self._graphs > graphs else 0
        if self._restless == _RESTLESS_CALLS:
            warnings.warn(
                "fit captures and plans this module again at every call, which is slow. Does it, "
                "or a hook, count calls or add to a list? TORCH_LOGS=recompiles shows the cause.",
                stacklevel=6,
            )
        return result

    def _run(self, call: tuple[Any, ...]) -> Any:
        with torch._dynamo.config.patch(self._settings):
            if self._graphs >= _STATIC_GRAPHS and self.may_vary:
                try:
                    return self._varying(*call)
                except TorchDynamoException:
                    result = self._static(*call)
                    self.may_vary = False
                    return result
            return self._static(*call)

    def _region(self, graph: fx.GraphModule, examples: object) -> Callable[..., Any]:
        self._graphs += 1
        for part in graph.modules():
            if isinstance(part, fx.GraphModule):
                _inline_checkpoints(part)
        return Region(graph, self.budget, self.whole, self._show).__call__

    def _show(self, plan: MemoryPlan) -> None:
        self.plan = plan


def _inline_checkpoints(graph: fx.GraphModule) -> None:
    """The scheduler decides what to recompute, so a checkpoint is just its function."""
    target = torch.ops.higher_order.tag_activation_checkpoint
    for node in graph.graph.find_nodes(op="call_function", target=target):
        node.target, node.kwargs = _call, {}
        graph.recompile()


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


class Capture:
    """Runs a module as one graph within a budget, or else in pieces, with a warning."""

    def __init__(self, module: nn.Module, budget: int) -> None:
        self.module, self.budget = module, budget
        self.plan: MemoryPlan | None = None
        self._whole, self._pieces = _Compiler(budget, True), _Compiler(budget, False)
        # Breaks in a row, by mode. One may pass: libraries take locks and fill caches just once.
        self._breaks: dict[tuple[bool, bool], int] = {}

    @torch.compiler.disable
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        call, mode = (
            (self.module, arguments, keywords),
            (self.module.training, torch.is_grad_enabled()),
        )
        self.plan = self._whole.plan = None
        if (breaks := self._breaks.get(mode, 0)) < 2:
            # Nothing has been changed when either of these is raised.
            try:
                result = self._whole(*call)
                self.plan, self._breaks[mode] = self._whole.plan, 0
                return result
            except (TorchDynamoException, Untraceable) as error:
                message = _explain(error, self.module)
                may_be_a_mistake = _may_be_a_mistake(error)
            if may_be_a_mistake:
                # If the call is at fault, the module says so better than Dynamo does.
                result = _enter(*call)
            if not breaks:
                warnings.warn(message, GraphBreakWarning, stacklevel=5)
            if not may_be_a_mistake:
                result = self._pieces(*call)
            self._breaks[mode] = breaks + 1
            return result
        return self._pieces(*call)


def _may_be_a_mistake(error: Exception) -> bool:
    """Whether the plain module is likely to raise an exception too."""
    if isinstance(error, Untraceable):
        return not isinstance(error.__cause__, Untraceable | None)
    signs = "Observed exception", "failed to bind arguments", "RuntimeError when making fake"
    return isinstance(error, TorchRuntimeError) or str(error).startswith(signs)


def _explain(error: Exception, module: nn.Module) -> str:
    place = getattr(error, "place", None)
    if frames := getattr(error, "real_stack", None):
        place = f"{frames[-1].filename}:{frames[-1].lineno}"
    if not place or place.startswith(__file__):
        code = getattr(inspect.unwrap(module.forward), "__code__", None)
        place = f"{code.co_filename}:{code.co_firstlineno}" if code else type(module).__name__
    reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
    return (
        f"fit cannot promise the budget, because of a graph break at {place}: "
        f"{reason.rstrip('.')}. Each piece between breaks is recomputed from its inputs instead."
    )
