"""Tensors as views of storages. Only storages take memory, so only they are scheduled."""

from typing import NamedTuple, Self

import torch
from torch import Tensor


class Untraceable(Exception):
    """The memory that some code needs cannot be known before it runs."""

    place: str | None = None


class View(NamedTuple):
    """How a tensor lies in its storage."""

    dtype: torch.dtype
    device: torch.device
    size: tuple[int, ...]
    stride: tuple[int, ...]
    offset: int
    conjugate: bool = False
    negative: bool = False

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            raise Untraceable("a tensor is sparse, nested or quantised")
        layout = tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())
        return cls(tensor.dtype, tensor.device, *layout, tensor.is_conj(), tensor.is_neg())

    @property
    def reach(self) -> int:
        """The bytes from the storage's start to the view's end."""
        if 0 in self.size:
            return 0
        last = sum((size - 1) * stride for size, stride in zip(self.size, self.stride, strict=True))
        return (self.offset + last + 1) * self.dtype.itemsize

    def empty(self) -> Tensor:
        return torch.empty_strided(self.size, self.stride, dtype=self.dtype, device=self.device)


class Storage(NamedTuple):
    """`size` bytes, held through a tensor that lies in them as `handle` says.

    The bytes may be only part of a real storage, as for an input that is a slice.
    """

    size: int
    handle: View

    def view(self, handle: Tensor, view: View) -> Tensor:
        own = self.handle
        if view == own:
            return handle
        start = int(handle.storage_offset()) - own.offset
        if view.dtype == own.dtype and view[5:] == own[5:]:
            return handle.as_strided(view.size, view.stride, start + view.offset)
        start = start * own.dtype.itemsize // view.dtype.itemsize
        tensor = torch.empty(0, dtype=view.dtype, device=view.device)
        tensor.set_(handle.untyped_storage(), start + view.offset, view.size, view.stride)
        torch._C._set_conj(tensor, view.conjugate)
        torch._C._set_neg(tensor, view.negative)
        return tensor

    def flat(self) -> View:
        own = self.handle
        return own._replace(size=(self.size // own.dtype.itemsize,), stride=(1,), offset=0)

    def holding(self, flat: Tensor) -> Tensor:
        """The handle of a storage that has these contents."""
        return Storage(self.size, View.of(flat)).view(flat, self.handle)

    def copy(self, handle: Tensor) -> Tensor:
        plain = self.flat()._replace(conjugate=False, negative=False)
        return self.holding(self.view(handle, plain).clone())
