"""What must be known about PyTorch's operators and is not in their schemas."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from ._kernel import Kernel, Operand, Overwrite, flatten
from ._views import Storage, Untraceable

aten = torch.ops.aten

_UNDECLARED_VIEWS = {aten._unsafe_view, aten.unsafe_split, aten.unsafe_split_with_sizes}
_UNDECLARED_UPDATERS = {
    aten.native_batch_norm,
    aten.cudnn_batch_norm,
    aten.miopen_batch_norm,
    aten.batch_norm_update_stats,
    aten.batch_norm_gather_stats,
    aten.batch_norm_gather_stats_with_counts,
}

# These read each element before they write it, so the result can replace a tensor of its layout.
_OVERWRITE_ANY = {aten.add, aten.sub, aten.mul, aten.div, aten.where}
_OVERWRITE_FIRST = {
    *(aten.neg, aten.pow, aten.exp, aten.sqrt, aten.rsqrt, aten.clamp, aten.masked_fill),
    *(aten.relu, aten.leaky_relu, aten.hardtanh, aten.hardswish, aten.hardsigmoid),
    *(aten.gelu, aten.silu, aten.sigmoid, aten.tanh),
    *(aten.threshold_backward, aten.leaky_relu_backward, aten.hardtanh_backward),
    *(aten.gelu_backward, aten.silu_backward, aten.sigmoid_backward, aten.tanh_backward),
}
# So do these, along the last axis.
_OVERWRITE_FIRST_BY_ROWS = {
    *(aten._softmax, aten._log_softmax),
    *(aten._softmax_backward_data, aten._log_softmax_backward_data),
}

# These take only a layout from their tensor. Each is an `empty` and then this.
FILLS: dict[OpOverload, Any] = {
    aten.empty_like.default: lambda empty, *_: empty,
    aten.new_empty.default: lambda empty, *_: empty,
    aten.new_empty_strided.default: lambda empty, *_: empty,
    aten.zeros_like.default: lambda empty: empty.zero_(),
    aten.new_zeros.default: lambda empty, _: empty.zero_(),
    aten.ones_like.default: lambda empty: empty.fill_(1),
    aten.new_ones.default: lambda empty, _: empty.fill_(1),
    aten.full_like.default: lambda empty, value: empty.fill_(value),
    aten.new_full.default: lambda empty, _, value: empty.fill_(value),
    aten.rand_like.default: lambda empty: empty.uniform_(),
    aten.randn_like.default: lambda empty: empty.normal_(),
}


def named(operator: OpOverload, arguments: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    parameters = operator._schema.arguments
    defaults = {parameter.name: parameter.default_value for parameter in parameters}
    return defaults | dict(zip(defaults, arguments, strict=False)) | keywords


def check(operator: OpOverload, arguments: Any) -> None:
    """Refuses an operator whose results' sizes depend on data, or that must not run twice."""
    shaped_by_data = torch.Tag.dynamic_output_shape in operator.tags
    if operator is aten.index.Tensor:
        indices = [index for index in arguments[1] if isinstance(index, Tensor)]
        shaped_by_data = any(index.dtype in (torch.bool, torch.uint8) for index in indices)
    if shaped_by_data:
        raise Untraceable(f"the size of the result of {operator} depends on data")
    if torch.Tag.data_dependent_output in operator.tags:
        raise Untraceable("Python reads a tensor's value")
    if "c10d" in operator.namespace:
        raise Untraceable(f"{operator} talks to other processes")
    if operator.overloadpacket is aten.set_:
        raise Untraceable("a tensor is given another's storage")


def is_view(operator: OpOverload) -> bool:
    is_declared = operator.is_view or torch.Tag.inplace_view in operator.tags
    return is_declared or operator.overloadpacket in _UNDECLARED_VIEWS


def is_query(operator: OpOverload) -> bool:
    """Whether it needs no data and makes no tensor, as a question about a layout."""
    returns = "".join(str(result.type) for result in operator._schema.returns)
    is_answer = operator.namespace == "aten" and returns != "" and "Tensor" not in returns
    return is_answer or operator.namespace in ("prim", "profiler")


def changed(operator: OpOverload, arguments: Any, keywords: dict[str, Any]) -> list[int]:
    """The storages that a call writes to."""
    values = named(operator, arguments, keywords)
    names = [
        parameter.name
        for parameter in operator._schema.arguments
        if parameter.alias_info and parameter.alias_info.is_write
    ]
    if operator.overloadpacket in _UNDECLARED_UPDATERS and values.get("training", True):
        names += ["running_mean", "running_var"]
    operands = flatten([values[name] for name in names])
    return sorted({operand.storage for operand in operands if isinstance(operand, Operand)})


def may_draw(kernel: Kernel) -> bool:
    values = named(kernel.operator, kernel.arguments, kernel.keywords)
    is_seeded = torch.Tag.nondeterministic_seeded in kernel.operator.tags
    return is_seeded and values.get("dropout_p") != 0


def draws_a_wide_mask(operator: OpOverload, arguments: Any) -> bool:
    """Whether it fills floats with zeros and ones, as dropout does on the CPU.

    That is slow to repeat. The same draws can go to booleans, which are cheap to keep.
    """
    if operator is not aten.bernoulli_.float:
        return False
    mask = arguments[0]
    return mask.device.type == "cpu" and mask.is_floating_point() and mask.is_contiguous()


def overwrites(kernel: Kernel) -> Iterator[Overwrite]:
    """The ways in which a probed kernel might run in place."""
    packet, arguments = kernel.operator.overloadpacket, kernel.arguments
    if kernel.changes or len(kernel.makes) != 1:
        return
    result = kernel.makes[0]
    if packet in _OVERWRITE_FIRST_BY_ROWS:
        axis = named(kernel.operator, arguments, kernel.keywords)["dim"]
        count = int(axis in (-1, len(result.handle.size) - 1))
    else:
        count = len(arguments) if packet in _OVERWRITE_ANY else int(packet in _OVERWRITE_FIRST)
    operands = [argument for argument in arguments if isinstance(argument, Operand)]
    for position, operand in enumerate(arguments[:count]):
        if (
            isinstance(operand, Operand)
            and Storage(kernel.reads[operand.storage].size, operand.view) == result
            and all(other == operand for other in operands if other.storage == operand.storage)
        ):
            twin = getattr(aten, f"{packet.__name__}_", None) if position == 0 else None
            if form := _same_signature(kernel.operator, twin or packet, 0 if twin else 1):
                keyword = None if twin else form._schema.arguments[-1].name
                yield Overwrite(form, operand, keyword)


def _same_signature(operator: OpOverload, packet: Any, outs: int) -> OpOverload | None:
    """The overload in `packet` that takes the same arguments, and `outs` more for results."""
    wanted = [(parameter.name, str(parameter.type)) for parameter in operator._schema.arguments]
    for name in packet.overloads():
        parameters = (form := getattr(packet, name))._schema.arguments
        inputs = [(each.name, str(each.type)) for each in parameters if not each.is_out]
        if inputs == wanted and len(parameters) == len(wanted) + outs:
            return form
    return None
