"""Runs one captured graph as one node of autograd."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, fx

from .._errors import Error
from ._kernel import Operand, substitute
from ._probe import settings
from ._program import MemoryPlan, Program, States, run
from ._trace import Trace, annotate
from ._views import Untraceable, View

# A graph keeps the plans of this many shapes.
_MAX_SHAPES = 64


class Region:
    """What Dynamo calls in place of `graph`.

    If the graph is `whole`, its passes are held to the budget. If it is one piece of a model, it
    keeps only its arguments between them, which is all that it can do for the other pieces.
    """

    def __init__(
        self, graph: fx.GraphModule, budget: int, whole: bool, show: Callable[[MemoryPlan], None]
    ) -> None:
        self.graph, self.budget, self.whole, self.show = graph, budget, whole, show
        self._shapes: dict[tuple[Any, ...], _Shape | None] = {}

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        if not self._shapes:
            annotate(self.graph)
        # Dynamo has checked the parameters already.
        key = (*map(_signature, arguments), settings())
        try:
            shape = self._shapes.pop(key) if key in self._shapes else _Shape(self, arguments)
        except Untraceable:
            if self.whole:
                raise
            shape = None
        self._shapes[key] = shape
        if len(self._shapes) > _MAX_SHAPES:
            del self._shapes[next(iter(self._shapes))]
        if shape and shape.changes_shared_memory(arguments):
            if self.whole:
                raise Untraceable("an argument is changed in place, and shares memory with another")
            shape = None
        if shape and shape.trace.aliased and not self.whole:
            # The next piece may change one of them, and only eager code would tell the other.
            shape = None
        return shape.call(arguments) if shape else self.graph(*arguments)


def _signature(argument: Any) -> Any:
    if type(argument) is torch.nn.Parameter:
        return None
    if isinstance(argument, Tensor):
        layout = argument.stride() if argument.layout == torch.strided else None
        return argument.shape, layout, argument.is_leaf
    return argument


class _Shape:
    """A region's trace for one set of sizes, and its programs."""

    def __init__(self, region: Region, arguments: Sequence[Any]) -> None:
        self.region, self.trace = region, Trace(region.graph, arguments)
        self.expected = self.trace.likely if region.whole else ()
        """The outputs that got a gradient last time."""
        self._programs: dict[tuple[tuple[int, ...], str], Program] = {}

    def program(
        self, outputs: tuple[int, ...], passes: Literal["forward", "both", "backward"]
    ) -> Program:
        if (outputs, passes) not in self._programs:
            backward, region = self.trace.backward(outputs), self.region
            program = Program(self.trace, backward, passes, region.budget, region.whole)
            self._programs[outputs, passes] = program
        return self._programs[outputs, passes]

    def changes_shared_memory(self, arguments: Sequence[Any]) -> bool:
        changed = {change.argument for change in self.trace.changes}
        if not changed:
            return False
        spans = sorted(
            (arguments[position].data_ptr(), size, position in changed)
            for position, value in self.trace.arguments.items()
            if (size := self.trace.values[value].size)
        )
        end_of_any = end_of_changed = 0
        for start, size, is_changed in spans:
            if start < (end_of_any if is_changed else end_of_changed):
                return True
            end_of_any = max(end_of_any, start + size)
            end_of_changed = max(end_of_changed, start + size if is_changed else 0)
        return False

    def call(self, arguments: Sequence[Any]) -> Sequence[Any]:
        trace = self.trace
        program = self.program(self.expected, "both" if self.expected else "forward")
        self.region.show(program.plan)
        call = _Call(self, program)
        if trace.differentiable:
            outputs = _Function.apply(call, *arguments)
        else:
            with torch.no_grad():
                outputs = call.forward(arguments)
        for position, output, is_noticed in trace.changes:
            target, contents = arguments[position], outputs[output]
            if not contents.requires_grad:
                target = target.detach() if is_noticed else target.data
            target.copy_(contents)
        torch.set_grad_enabled(trace.grad_enabled)
        return outputs[: trace.returned]


class _Call:
    """What one forward pass leaves for backward passes."""

    def __init__(self, shape: _Shape, program: Program) -> None:
        self.shape, self.trace = shape, shape.trace
        self._program: Program | None = program
        self._given: dict[int, Tensor] = {}
        self._kept: dict[int, Tensor] = {}
        self._versions: dict[int, int] = {}
        self._aliased: list[tuple[Tensor, int]] = []
        self._states: States = {}
        self._backward_passes = 0
        self._is_released = False

    def forward(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        trace, program = self.trace, self._program
        assert program
        given = {value: arguments[position] for position, value in trace.arguments.items()}
        if trace.differentiable:
            # These are about to be overwritten, and a repeat needs them as they are now.
            changed = {trace.arguments[change.argument] for change in trace.changes}
            if not self.shape.region.whole:
                # So may a later piece overwrite a buffer, even unseen, through `.data`.
                changed.update(
                    v for v, t in given.items() if type(t) is Tensor and not t.requires_grad
                )
            for value in changed:
                given[value] = trace.values[value].copy(given[value])
        self._given = given | trace.constants
        handles = dict(self._given)
        run(program.forward, handles, self._states)
        if trace.differentiable:
            self._kept = {value: handles[value] for value in program.kept}
            watched = itertools.chain(given.items(), self._kept.items())
            self._versions = {v: t._version for v, t in watched if not t.is_inference()}
        outputs = substitute(trace.outputs, lambda output: self._tensor(handles, output))
        for at in trace.aliased:
            # This follows the output's version, and holds none of its memory.
            witness = outputs[at].detach()
            witness.data = witness.new_empty(0)
            self._aliased.append((witness, witness._version))
        return tuple(outputs)

    def backward(self, tangents: Sequence[Tensor | None]) -> dict[int, Tensor]:
        if self._is_released:
            raise RuntimeError(
                "Trying to backward through the graph a second time. Specify retain_graph=True "
                "the first time."
            )
        outputs = tuple(at for at in self.trace.differentiable if tangents[at] is not None)
        if not outputs:
            return {}
        if any(witness._version != version for witness, version in self._aliased):
            raise RuntimeError(
                "an output of fit that shares memory with another, or with an input, has been "
                "modified by an inplace operation; clone it first"
            )
        if self._backward_passes == 0 and self.shape.region.whole:
            self.shape.expected = outputs
        self._backward_passes += 1
        program, handles = self._program, self._kept
        self._program, self._kept = None, {}
        if not program or tuple(program.tangents) != outputs or self._is_stale(handles):
            handles.clear()
            program = self.shape.program(outputs, "backward")
            handles = {value: self._given[value] for value in program.kept}
            if self._is_stale(handles):
                raise RuntimeError(
                    "one of the variables needed for gradient computation has been modified by an "
                    "inplace operation: a parameter, buffer or input that fit recomputes from"
                )
        for position, value in program.tangents.items():
            tangent, view = tangents[position], self.trace.values[value].handle
            assert tangent is not None
            handles[value] = tangent if View.of(tangent) == view else view.empty().copy_(tangent)
        states = dict(self._states)
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            self._given, self._states, self._is_released = {}, {}, True
        run(program.backward, handles, states)
        return {at: self._tensor(handles, operand) for at, operand in program.gradients.items()}

    def _is_stale(self, handles: dict[int, Tensor]) -> bool:
        """Whether the caller has changed any of these, be it an argument or an output."""
        versions = self._versions
        return any(t._version != versions[v] for v, t in handles.items() if v in versions)

    def _tensor(self, handles: dict[int, Tensor], operand: Operand) -> Tensor:
        storage = self.trace.values[operand.storage]
        return storage.view(handles[operand.storage], operand.view).detach()


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, call: _Call, *arguments: Any) -> tuple[Any, ...]:
        context.call, context.count = call, len(arguments)
        context.set_materialize_grads(False)
        outputs = call.forward(arguments)
        constant = [out for at, out in enumerate(outputs) if at not in call.trace.differentiable]
        context.mark_non_differentiable(*(out for out in constant if isinstance(out, Tensor)))
        return outputs

    @staticmethod
    def backward(context: Any, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise Error("fit cannot differentiate twice; for create_graph, call the plain module")
        gradients = context.call.backward(tangents)
        return None, *map(gradients.get, range(context.count))
