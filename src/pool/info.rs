//! What can be asked about a registered tensor.

use alloc::vec::Vec;
use core::fmt;

use super::table::{Key, Root, Table, Tensor};
use super::{Lifespan, Order, TensorId};
use crate::tensor::{ElementType, Initializer, Layout, Quantization};

/// A tensor's description. Orders, lifespan, alignment and memory are those of its root.
#[derive(Clone, Copy)]
pub struct TensorInfo<'a> {
    pub(super) table: &'a Table,
    pub(super) key: Key,
}

impl<'a> TensorInfo<'a> {
    fn tensor(self) -> &'a Tensor {
        &self.table.tensors[self.key]
    }

    pub(super) fn storage(self) -> &'a Root {
        self.table.root(self.key)
    }

    pub(super) fn is_root(self) -> bool {
        self.storage().owner == self.key
    }

    /// Its handle.
    pub fn id(self) -> TensorId {
        self.table.id(self.key)
    }

    /// Its name.
    pub fn name(self) -> &'a str {
        self.table.name(self.key)
    }

    /// The length of each axis, at the declared rank.
    pub fn shape(self) -> &'a [u64] {
        &self.tensor().shape
    }

    /// The shape without its leading unit axes (the last axis always stays), unless the request
    /// said [`keep_rank`](super::Request::keep_rank).
    pub fn reduced_shape(self) -> &'a [u64] {
        let mut shape = self.shape();
        while let (false, [1, _, ..]) = (self.tensor().keeps_rank, shape) {
            shape = &shape[1..];
        }
        shape
    }

    /// The number of elements.
    pub fn elements(self) -> u64 {
        self.shape().iter().product()
    }

    /// The bytes from its first element to its last. A root's include its stored scales.
    pub fn bytes(self) -> u64 {
        match self.storage() {
            root if root.owner == self.key => root.bytes,
            root => root.bytes_of(self.tensor().extent),
        }
    }

    /// The type of its elements.
    pub fn element_type(self) -> ElementType {
        self.tensor().element
    }

    /// Its layout.
    pub fn layout(self) -> Layout {
        self.storage().layout
    }

    /// Its scale and zero point, if its type is quantised.
    pub fn quantization(self) -> Option<Quantization> {
        self.storage().quantization
    }

    /// The tensor that owns its storage, which may be itself.
    pub fn root(self) -> TensorId {
        self.table.id(self.storage().owner)
    }

    /// The direct parent, if it is a sub-tensor.
    pub fn parent(self) -> Option<TensorId> {
        Some(self.table.id(self.tensor().window.as_ref()?.parent))
    }

    /// Where its first element lies in its root, in the root's elements.
    pub fn offset(self) -> u64 {
        self.table.offset(self.key)
    }

    /// The elements between neighbours along each axis.
    pub fn strides(self) -> impl ExactSizeIterator<Item = u64> + DoubleEndedIterator {
        self.table.strides(self.key).into_iter()
    }

    /// Whether its elements have no gaps between them. Only a sub-tensor can have gaps.
    pub fn is_contiguous(self) -> bool {
        self.table.is_contiguous(self.key)
    }

    /// Where each element lies in the tensor's [span](super::TensorRef::span), in row-major order.
    pub fn indices(self) -> impl Iterator<Item = usize> {
        let strides = self.table.strides(self.key);
        (0..self.elements()).map(move |mut rest| {
            let mut index = 0;
            for (length, stride) in self.shape().iter().zip(&strides).rev() {
                index += rest % length * stride;
                rest /= length;
            }
            index as usize
        })
    }

    /// Its root's orders, ascending and distinct.
    pub fn orders(self) -> Vec<Order> {
        self.storage().sorted_orders()
    }

    /// Whether its root [persists](super::Request::persist) past the window's end.
    pub fn persists(self) -> bool {
        self.storage().persistent
    }

    /// Its root's lifespan.
    pub fn lifespan(self) -> Lifespan {
        self.storage().lifespan
    }

    /// Its own initializer. An alias has none.
    pub fn initializer(self) -> Initializer {
        if self.is_root() {
            self.storage().initializer
        } else {
            Initializer::None
        }
    }

    /// Whether planners are told that it is a weight's gradient. An alias never is.
    pub fn is_weight_gradient(self) -> bool {
        self.is_root() && self.storage().weight_gradient
    }

    /// Its root's alignment in bytes.
    pub fn alignment(self) -> u64 {
        self.storage().alignment()
    }

    /// The memory that its root is in.
    pub fn memory(self) -> u8 {
        self.storage().memory
    }
}

impl fmt::Debug for TensorInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?}: {}{:?}",
            self.name(),
            self.element_type(),
            self.shape()
        )
    }
}
