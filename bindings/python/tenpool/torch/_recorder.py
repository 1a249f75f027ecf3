"""Notes each kernel that runs on tensors without data, beneath autograd and autocast.

A value is one state of one storage. A kernel that changes a storage makes a new value, so any step
can be run again from the values that it read.
"""

import bisect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, in_kernel_invocation_manager
from torch.utils._python_dispatch import TorchDispatchMode

from . import _operators
from ._kernel import Kernel, Operand, flatten, substitute
from ._probe import probed
from ._views import Storage, Untraceable, View


@dataclass(eq=False, frozen=True, slots=True)
class Step:
    kernel: Kernel
    reads: tuple[int, ...]
    writes: range
    module: str

    @property
    def name(self) -> str:
        return f"{self.module} {self.kernel.operator.overloadpacket.__name__}".lstrip()


def flags_of_masks(steps: Iterable[Step]) -> dict[int, int]:
    """For each of dropout's masks, the booleans that it is copied and scaled from."""
    aten, drawn, masks = torch.ops.aten, set[int](), dict[int, int]()
    for step in steps:
        operator = step.kernel.operator.overloadpacket
        if operator is aten.bernoulli_ and step.kernel.reads[0].handle.dtype == torch.bool:
            drawn.add(step.writes[0])
        elif operator is aten.copy_ and step.reads[-1] in drawn:
            masks[step.writes[0]] = step.reads[-1]
        elif operator is aten.div_ and step.reads[0] in masks:
            masks[step.writes[0]] = masks[step.reads[0]]
    return masks


class Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.fakes = FakeTensorMode()
        self.fakes.cache_enabled = False
        self.values: list[Storage] = []
        self.given: dict[int, Tensor] = {}
        """The values that exist already."""
        self.constants: dict[int, Tensor] = {}
        self._steps: list[Step] = []
        # Holding a storage keeps its address from being used for another.
        self._current: dict[int, tuple[int, torch.UntypedStorage]] = {}
        self._modules: list[tuple[int, str]] = [(-1, "")]

    def enter(self, module: str) -> None:
        self._modules.append((torch.autograd._get_sequence_nr(), module))

    def take_steps(self) -> list[Step]:
        steps, self._steps = self._steps, []
        return steps

    def create(self, storage: Storage) -> Tensor:
        """A tensor without data, on a new value."""
        handle = storage.handle
        meta = Storage(storage.size, handle._replace(device=torch.device("meta")))
        fake = FakeTensor(self.fakes, meta.holding(meta.flat().empty()), handle.device)
        self._advance(fake.untyped_storage(), storage)
        return fake

    def admit(self, tensor: Tensor) -> Tensor:
        if type(tensor) not in (Tensor, torch.nn.Parameter):
            raise Untraceable(f"a tensor is a {type(tensor).__name__}")
        view = View.of(tensor)._replace(offset=0)
        self.given[len(self.values)] = tensor
        return self.create(Storage(view.reach, view))

    def operand(self, fake: Tensor) -> Operand:
        return Operand(self._current[fake.untyped_storage()._cdata][0], View.of(fake))

    def _advance(self, fake: torch.UntypedStorage, storage: Storage) -> None:
        self._current[fake._cdata] = len(self.values), fake
        self.values.append(storage)

    def _faked(self, tensor: Tensor) -> Tensor:
        if isinstance(tensor, FakeTensor):
            return tensor
        self.constants[len(self.values)] = tensor
        return self.admit(tensor)

    def _viewed(self, view: Tensor, device: torch.device) -> Tensor:
        fake = view if isinstance(view, FakeTensor) else FakeTensor(self.fakes, view, device)
        operand = self.operand(fake)
        if operand.view.reach > self.values[operand.storage].size:
            raise Untraceable("a tensor is resized, or viewed past its end")
        return fake

    def __torch_dispatch__(
        self, operator: OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if operator is torch.ops.prim.device.default:
            return args[0].fake_device
        _operators.check(operator, args)
        arguments = substitute(list(args), self._faked, Tensor)
        keywords = {name: substitute(v, self._faked, Tensor) for name, v in (kwargs or {}).items()}
        if operator is torch.ops.aten.lift_fresh.default:
            operator = torch.ops.aten.clone.default
        if _operators.is_view(operator) and isinstance(arguments[0], Tensor):
            device = arguments[0].device
            with in_kernel_invocation_manager(self.fakes):
                views = operator(*arguments, **keywords)
            return substitute(views, lambda view: self._viewed(view, device), Tensor)
        if _operators.is_query(operator) or _operators.is_view(operator):
            return operator(*arguments, **keywords)
        if _operators.draws_a_wide_mask(operator, arguments):
            with self:
                flags = torch.empty_like(arguments[0], dtype=torch.bool)
                return arguments[0].copy_(operator(flags, *arguments[1:], **keywords))
        kernel, tensors = self._kernel(operator, arguments, keywords)
        if fill := _operators.FILLS.get(operator):
            with self:
                return fill(kernel.makes[0].handle.empty(), *arguments[1:])
        return self._record(kernel, tensors, flatten([arguments, *keywords.values()]))

    def _kernel(
        self, operator: OpOverload, arguments: list[Any], keywords: dict[str, Any]
    ) -> tuple[Kernel, dict[int, Tensor]]:
        """The probed kernel, and a tensor on each value that it reads."""
        tensors: dict[int, Tensor] = {}

        def localise(tensor: Tensor) -> Operand:
            operand = self.operand(tensor)
            tensors.setdefault(operand.storage, tensor)
            return Operand(list(tensors).index(operand.storage), operand.view)

        arguments = substitute(arguments, localise, Tensor)
        keywords = {name: substitute(value, localise, Tensor) for name, value in keywords.items()}
        reads = [self.values[value] for value in tensors]
        changes = _operators.changed(operator, arguments, keywords)
        kernel = Kernel(operator, arguments, keywords, reads, changes)
        return probed(kernel, [self.given.get(value) for value in tensors]), tensors

    def _record(self, kernel: Kernel, reads: dict[int, Tensor], arguments: list[Any]) -> Any:
        first, tensors = len(self.values), list(reads.values())
        for position in kernel.changes:
            self._advance(tensors[position].untyped_storage(), kernel.reads[position])
        tensors += [self.create(storage) for storage in kernel.makes]
        writes = range(first, len(self.values))
        self._steps.append(Step(kernel, tuple(reads), writes, self._module()))

        def result(operand: Operand) -> Tensor:
            tensor = tensors[operand.storage]
            if operand.storage >= len(reads):
                return kernel.makes[operand.storage - len(reads)].view(tensor, operand.view)
            # An operator that works in place returns that very argument.
            wanted = Operand(self.operand(tensor).storage, operand.view)
            return next(t for t in arguments if isinstance(t, Tensor) and self.operand(t) == wanted)

        return substitute(kernel.returns, result)

    def _module(self) -> str:
        if (node := torch._C._current_autograd_node()) is None:
            return self._modules[-1][1]
        made = bisect.bisect(self._modules, node._sequence_nr(), key=lambda entry: entry[0])
        return f"{self._modules[made - 1][1]} gradient".lstrip()
