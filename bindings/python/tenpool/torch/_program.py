"""Schedules a trace's steps within a budget, and runs them."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from torch import Tensor

from .. import DoesNotFit, Report, _native, plan
from .._errors import over_budget
from ..schedule import Graph, Schedule
from ._kernel import Operand, flatten
from ._probe import kernels_only
from ._recorder import Step, flags_of_masks
from ._trace import Backward, Trace

# CUDA's allocator rounds every size up to this, and no other by more.
_ALIGNMENT = 512
# For a loss and its gradient, and the generator states that Dynamo saves in a first call.
_SPARE_BYTES = 16384
# A loss such as cross entropy holds this many tensors like an output, beside it and its gradient.
_LOSS_TENSORS = 2
# The scheduler's attempts cover about this many steps in all, which takes about a second.
_SEARCHED_STEPS = 10_000
_MAX_ATTEMPTS = 16

States = dict[Step, Tensor]
"""The generator's state before each random step that has run."""


@dataclass(frozen=True, eq=False)
class MemoryPlan:
    """How a call runs: its forward pass, and its backward pass if it has one."""

    budget: int
    peak_bytes: int
    """The predicted peak of what the passes allocate. Parameters and inputs are not in it."""
    smallest_bytes: int
    """The smallest budget that works for this call."""
    seconds: float
    """The sum of the kernels' times, each measured by itself."""
    added_seconds: float
    """The part of `seconds` spent on recomputation."""
    recomputed: list[str] = field(repr=False)
    """Each kernel that runs again, as its module and its operator."""
    _schedule: Schedule = field(repr=False)
    _steps: list[Step | None] = field(repr=False)

    def report(self, title: str = "memory plan") -> Report:
        """Every tensor's size and lifetime, placed in one arena."""
        entries, names = self._schedule.entries, []
        for storage in self._schedule.storages:
            entry = entries[storage.uses[0]] if storage.uses else None
            step = self._steps[entry.step] if entry else None
            name = step.name if step else "loss" if entry else "buffers and generator states"
            again = " again" if entry and entry.recomputation else ""
            names.append(name + again + (" scratch" if storage.kind == "scratch" else ""))
        problem, _ = self._schedule.to_problem(names)
        added = self.added_seconds / ((self.seconds - self.added_seconds) or 1)
        facts = [
            ("budget", _native.show_bytes(self.budget), "parameters and inputs aside"),
            ("peak", _native.show_bytes(self.peak_bytes), "predicted; the budget bounds this"),
            ("smallest", _native.show_bytes(self.smallest_bytes), "the least budget that works"),
            ("recomputed", f"{len(self.recomputed)}", f"kernels, adding an estimated {added:.0%}"),
        ]
        return Report(problem, plan(problem, effort="fast"), title=title, facts=facts)

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Writes `report()` as an .html page or an .svg picture."""
        self.report().write(path)

    def __str__(self) -> str:
        return str(self.report())


class Instruction(NamedTuple):
    step: Step
    surrendered: int | None
    """The position of the read that it may write over."""
    frees: tuple[int, ...]
    """The values that are needed no more after it."""


class Program:
    """A forward pass and a backward pass. Either may be empty.

    "forward" has no backward pass, and keeps nothing for one. "backward" starts from the arguments
    again, for when nothing was kept, or not the right things.
    """

    def __init__(
        self,
        trace: Trace,
        backward: Backward,
        passes: Literal["forward", "both", "backward"],
        budget: int,
        strict: bool,
    ) -> None:
        """Unless `strict`, a budget that is too small stands for the smallest that works."""
        self.trace, self.tangents, self.gradients = trace, backward.tangents, backward.gradients
        outputs = _values(trace.outputs)
        self._gradients = _values(self.gradients.values())
        self._passes, self._outputs = passes, [] if passes == "backward" else outputs
        roots = {*self._outputs, *self._gradients}
        self._later = later = _needed(backward.steps, roots, effects=True)
        earlier = _needed(trace.forward, roots, effects=passes != "backward")
        # None is the turn from one pass to the other, when the caller computes a loss.
        turn = [] if passes == "backward" else [None]
        self._steps: list[Step | None] = [*earlier, *turn, *later]

        # Sizes decide what fits, so that the answer does not hang on measured times.
        by_size = self._graph(lambda step: float(sum(trace.values[v].size for v in step.writes)))
        try:
            smallest = self._schedule(by_size, 0).peak_bytes
        except DoesNotFit as error:
            smallest = error.missing_bytes
            if strict and smallest > budget:
                raise over_budget(budget, smallest, error.step, error.buffers) from None
        limit = max(budget, smallest)
        try:
            schedule = self._schedule(self._graph(lambda step: step.kernel.seconds), limit)
        except DoesNotFit:
            schedule = self._schedule(by_size, limit)
        entries = [(self._steps[e[0]], e[1], e[4]) for e in schedule._native.entries()]
        repeats = [step for step, is_repeat, _ in entries if step and is_repeat]
        self.plan = MemoryPlan(
            budget,
            schedule.peak_bytes,
            smallest,
            sum(step.kernel.seconds for step, _, _ in entries if step),
            sum(step.kernel.seconds for step in repeats),
            [step.name for step in repeats],
            schedule,
            self._steps,
        )
        runs = [(step, request[0] if request else None) for step, _, request in entries]
        self._assemble([(None, None), *runs] if passes == "backward" else runs)

    def _schedule(self, graph: Graph, budget: int) -> Schedule:
        attempts = min(max(_SEARCHED_STEPS // (len(self._steps) + 1), 2), _MAX_ATTEMPTS)
        return graph.schedule(budget, alignment=_ALIGNMENT, attempts=attempts)

    def _graph(self, cost: Callable[[Step], float]) -> Graph:
        trace, graph = self.trace, Graph()
        written = {value for step in self._steps if step for value in step.writes}
        written.update(self.tangents.values() if self._passes == "both" else ())
        for value, storage in enumerate(trace.values):
            graph.value(storage.size, "temporary" if value in written else "external")
        # The caller holds these. Changed arguments are written back at the turn.
        returned = _values(trace.outputs[: trace.returned])
        lasting = [*self.tangents.values(), *self._gradients, *returned]
        for value in self._gradients if self._passes == "backward" else lasting:
            graph.mark_output(value)
        graph.value(self._reserve(returned), "state")

        # An empty value passes from each random step to the next, so that they draw in order.
        order: list[int] = []
        # The scheduler frees a value at its last read. A mask's booleans are read once more, with
        # the mask in the backward pass, so that they can be kept in its place.
        flags, later = flags_of_masks(s for s in self._steps if s), set(self._later)
        for step in self._steps:
            if step is None:
                turn = [graph.value(0)]
                writes = [*self.tangents.values(), *turn]
                reads, room = self._outputs + order, self._loss_bytes()
                graph.step(0.0, reads=reads, writes=writes, scratch=room, repeatable=False)
                order = turn
                continue
            kernel, reads, writes = step.kernel, [*step.reads], [*step.writes]
            if step in later:
                reads += [flags[value] for value in step.reads if value in flags]
            if _has_effect(step):
                reads, order = reads + order, [graph.value(0)]
                writes += order
            offers = [(read, write) for write, read in enumerate(kernel.changes)]
            offers += [(read, 0) for read in kernel.overwrites]
            graph.step(
                cost(step), reads=reads, writes=writes, scratch=kernel.scratch, in_place=offers
            )
        return graph

    def _reserve(self, returned: list[int]) -> int:
        """The bytes that are held throughout, and that no step writes."""
        trace = self.trace
        held = [trace.arguments[change.argument] for change in trace.changes]
        if self._passes == "backward":
            held += {*returned, *self.tangents.values()} - set(trace.arguments.values())
        sizes = [trace.values[value].size for value in held]
        steps = {*trace.forward, *filter(None, self._steps)}
        states = [
            step.kernel.generator.get_state().nbytes for step in steps if step.kernel.generator
        ]
        # One more state is put aside while a step is repeated.
        sizes += [*states, max(states, default=0), _SPARE_BYTES]
        return sum(-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes)

    def _loss_bytes(self) -> int:
        sizes = [0]
        for value in self.tangents.values() if self._passes == "both" else ():
            size, handle = self.trace.values[value]
            # Autocast computes a loss, and at first the output's gradient, in float32.
            wide = size * max(4 // handle.dtype.itemsize, 1)
            sizes.append((_LOSS_TENSORS + 1) * wide - size)
        return max(sizes)

    def _assemble(self, entries: list[tuple[Step | None, int | None]]) -> None:
        """Works back from the end, to find where each value is last read."""
        given = {*self.trace.arguments.values(), *self.trace.constants}
        needed = set(self._gradients)
        instructions: list[Instruction] = []
        for step, surrendered in reversed(entries):
            if step is None:
                self.backward, instructions = instructions[::-1], []
                self.kept = needed - set(self.tangents.values())
                """The values that the backward pass takes over, arguments included."""
                needed = self.kept | set(self._outputs)
                continue
            frees = [v for v in (*step.reads, *step.writes) if v not in needed and v not in given]
            needed.difference_update(step.writes)
            needed.update(step.reads)
            instructions.append(Instruction(step, surrendered, tuple(frees)))
        self.forward = instructions[::-1]


def run(instructions: list[Instruction], handles: dict[int, Tensor], states: States) -> None:
    """Runs a pass. `handles` has the values that are live before it, and then those after it."""
    with kernels_only():
        for step, surrendered, frees in instructions:
            generator, resumed = step.kernel.generator, None
            if generator and step in states:
                resumed = generator.get_state()
                generator.set_state(states[step])
            elif generator:
                states[step] = generator.get_state()
            try:
                results = step.kernel.run([handles[value] for value in step.reads], surrendered)
            finally:
                if generator and resumed is not None:
                    generator.set_state(resumed)
            handles.update(zip(step.writes, results, strict=True))
            del results
            for value in frees:
                del handles[value]


def _values(operands: Iterable[object]) -> list[int]:
    return sorted({each.storage for each in flatten([*operands]) if isinstance(each, Operand)})


def _has_effect(step: Step) -> bool:
    """Whether it draws random numbers, or only checks something."""
    return step.kernel.generator is not None or not step.writes


def _needed(steps: list[Step], roots: set[int], effects: bool) -> list[Step]:
    """The steps that `roots` come from, and perhaps those with effects. Adds what they read."""
    needed = []
    for step in reversed(steps):
        if (effects and _has_effect(step)) or not roots.isdisjoint(step.writes):
            roots.update(step.reads)
            needed.append(step)
    return needed[::-1]
