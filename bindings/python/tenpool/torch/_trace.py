"""The kernels that eager PyTorch would run for a graph, and for its gradient."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.autograd.graph import get_gradient_edge

from ._isolation import isolated
from ._kernel import Operand, substitute
from ._recorder import Recorder, Step
from ._views import Storage, Untraceable, View


class Change(NamedTuple):
    """An argument that the graph changes, such as a running mean."""

    argument: int
    output: int
    """The position of its new contents among the outputs."""
    is_noticed: bool
    """Whether autograd sees the change."""


class Backward(NamedTuple):
    steps: list[Step]
    tangents: dict[int, int]
    """The value of each output's gradient, by the output's position."""
    gradients: dict[int, Operand]
    """By the argument's position."""


class Trace:
    """In its operands, `storage` is a value."""

    def __init__(self, graph: fx.GraphModule, arguments: Sequence[Any]) -> None:
        self._recorder = recorder = Recorder()
        self.values, self.constants = recorder.values, recorder.constants
        self.arguments: dict[int, int] = {}
        """The value of each argument that is a tensor, by position."""
        self.changes: list[Change] = []
        self._backwards: dict[tuple[int, ...], Backward] = {}
        try:
            isolated(lambda: self._forward(graph, arguments), forward=True)
            self._backwards[self.likely] = self.backward(self.likely)
        finally:
            recorder.given = dict(self.constants)
        if len(self.differentiable) <= 1:
            del self._recorder, self._results, self._edges

    def _forward(self, graph: fx.GraphModule, arguments: Sequence[Any]) -> None:
        recorder, fakes = self._recorder, list(arguments)
        self._edges = {}
        for position, argument in enumerate(arguments):
            if isinstance(argument, Tensor):
                self.arguments[position] = len(self.values)
                fakes[position] = fake = recorder.admit(argument)
                if argument.requires_grad and torch.is_grad_enabled():
                    if argument.is_leaf:
                        fake.requires_grad_()
                    else:
                        _Computed.apply(fake, torch.empty(0, requires_grad=True))
                    self._edges[position] = get_gradient_edge(fake)
        versions = {position: fakes[position]._version for position in self.arguments}
        with recorder:
            results = list(_Interpreter(graph, recorder).run(*fakes))
        self.grad_enabled = torch.is_grad_enabled()
        self.returned = len(results)
        for position, value in self.arguments.items():
            fake = fakes[position]
            if View.of(fake) != self.values[value].handle:
                raise Untraceable("an argument's shape is changed in place")
            if recorder.operand(fake).storage != value:
                is_noticed = fake._version != versions[position]
                self.changes.append(Change(position, len(results), is_noticed))
                results.append(fake.detach() if fake.is_leaf else fake)
        self.forward, self._results = recorder.take_steps(), results
        self.outputs = [substitute(result, recorder.operand, Tensor) for result in results]
        tensors = {at: result for at, result in enumerate(results) if isinstance(result, Tensor)}
        self.differentiable = [at for at in tensors if tensors[at].requires_grad and self._edges]
        losses = [at for at in self.differentiable if tensors[at].dim() == 0]
        # A scalar is taken for the loss of the outputs that it comes from, and of no others.
        sources = {self.outputs[at].storage for at in losses}
        for step in reversed(self.forward):
            if not sources.isdisjoint(step.writes):
                sources.update(step.reads)
        others = [at for at in self.differentiable if self.outputs[at].storage not in sources]
        self.likely = tuple(sorted(losses + others))
        """The outputs that are expected to get a gradient."""
        returned = [at for at in self.differentiable if at < self.returned]
        owners = [*self.arguments.values(), *(self.outputs[at].storage for at in returned)]
        owners += [self.outputs[change.output].storage for change in self.changes]
        self.aliased = [at for at in returned if owners.count(self.outputs[at].storage) > 1]
        """The outputs that share memory with another or an argument, unknown to autograd."""

    def backward(self, outputs: tuple[int, ...]) -> Backward:
        """The backward pass for when just these outputs get a gradient."""
        if not outputs:
            return Backward([], {}, {})
        if outputs not in self._backwards:
            self._backwards[outputs] = isolated(lambda: self._backward(outputs), forward=False)
        return self._backwards[outputs]

    def _backward(self, outputs: tuple[int, ...]) -> Backward:
        recorder, results = self._recorder, [self._results[at] for at in outputs]
        first = len(self.values)
        tangents = [recorder.create(_dense(View.of(result))) for result in results]
        made = len(self.values)
        edges, gradients, taken = list(self._edges.values()), {}, set()
        with recorder, torch.autograd.set_multithreading_enabled(False):
            found = torch.autograd.grad(results, edges, tangents, True, allow_unused=True)
            for position, gradient in zip(self._edges, found, strict=True):
                if gradient is None:
                    continue
                # Autograd adopts a gradient that has its own memory and its tensor's layout. It
                # would copy any other, when all the rest are there too.
                wanted = _dense(self.values[self.arguments[position]].handle).handle
                value, view = (operand := recorder.operand(gradient)).storage, operand.view
                if value < made or value in taken or _order(view) != _order(wanted):
                    operand = recorder.operand(wanted.empty().copy_(gradient))
                gradients[position] = operand
                taken.add(operand.storage)
        values = dict(zip(outputs, range(first, made), strict=True))
        return Backward(recorder.take_steps(), values, gradients)


def _dense(view: View) -> Storage:
    """A storage of its own for a tensor of this shape, in this layout if that has no gaps."""
    like = torch.empty_strided(view.size, view.stride, dtype=view.dtype, device="meta")
    if view._replace(offset=0).reach != like.nbytes or 0 in view.stride:
        like = torch.empty(view.size, dtype=view.dtype, device="meta")
    return Storage(like.nbytes, View(view.dtype, view.device, view.size, like.stride(), 0))


def _order(view: View) -> list[int]:
    return [stride for size, stride in zip(view.size, view.stride, strict=True) if size != 1]


class _Computed(torch.autograd.Function):
    """Makes a tensor no leaf, so that the graph may change it."""

    @staticmethod
    def forward(context: Any, tensor: Tensor, leaf: Tensor) -> Tensor:
        context.mark_dirty(tensor)
        return tensor


class _Interpreter(fx.Interpreter):
    def __init__(self, graph: fx.GraphModule, recorder: Recorder) -> None:
        super().__init__(graph)
        self.recorder, self.extra_traceback = recorder, False

    def run_node(self, node: fx.Node) -> Any:
        self.recorder.enter(node.meta.get("module", ""))
        try:
            return super().run_node(node)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            untraceable = Untraceable(str(error))
            untraceable.place = node.meta.get("place")
            raise untraceable from error


def annotate(graph: fx.GraphModule) -> None:
    """Replaces what the nodes carry, which is large, by their modules and lines."""
    for node in graph.graph.nodes:
        if "module" in node.meta:
            return
        modules = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        # A path is an expression, such as L['module']._modules['layers'][0].
        names = re.findall(r"\w+", modules[-1] if modules else "")[2:]
        frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
        node.meta = {"module": ".".join(name for name in names if name != "_modules")}
        if frames:
            node.meta["place"] = ":".join(frames[-1])
