//! Tensors that share a root: views, sub-tensors, extension and re-sourcing.

use alloc::boxed::Box;
use core::mem;

use super::error::ensure;
use super::geometry::{corner, strided_extent, within, within_axes};
use super::request::{Orders, Shape};
use super::table::{Key, Root, Table, Window};
use super::{ErrorKind, Lifespan, Property, Request, Result};
use crate::tensor::{ElementType, Initializer};

fn agree<T: PartialEq>(stated: Option<T>, actual: T, property: Property) -> Result<(), ErrorKind> {
    ensure(
        stated.is_none_or(|s| s == actual),
        ErrorKind::Mismatch(property),
    )
}

impl Root {
    /// Whether a tensor `offset` elements in can have this alignment.
    pub fn check_alignment(&self, offset: u64, alignment: u64) -> Result<(), ErrorKind> {
        let bits = u128::from(offset) * u128::from(self.element.bits());
        ensure(
            bits.is_multiple_of(u128::from(alignment) * 8),
            ErrorKind::Misaligned(alignment),
        )
    }

    fn check_lifespan(&self, added: Option<Lifespan>) -> Result<(), ErrorKind> {
        let unmanaged = added.is_some_and(|lifespan| !lifespan.is_managed());
        ensure(
            !(unmanaged && self.lifespan.is_managed()),
            ErrorKind::Unmanaged,
        )
    }

    /// Whether `request` can describe a tensor `offset` elements in.
    fn admits(&self, request: &Request, offset: u64) -> Result<(), ErrorKind> {
        agree(
            request.quantization.map(Some),
            self.quantization,
            Property::Quantization,
        )?;
        agree(request.memory, self.memory, Property::Memory)?;
        self.check_lifespan(request.lifespan)?;
        self.check_alignment(offset, request.natural_alignment())
    }

    /// Whether [absorbing](Self::absorb) `request` would change nothing.
    pub fn covers(&self, request: &Request) -> bool {
        let lasts = |added| !self.lifespan.is_managed() || self.lifespan.contains(added);
        request
            .orders
            .iter()
            .all(|order| self.orders.contains(order))
            && request.lifespan.is_none_or(lasts)
            && (self.persistent || !request.persistent)
            && request.natural_alignment() <= self.alignment()
    }

    fn widen(&mut self, lifespan: Option<Lifespan>, persistent: bool, alignment: u64) {
        if let Some(lifespan) = lifespan.filter(|_| self.lifespan.is_managed()) {
            self.lifespan = self.lifespan | lifespan;
        }
        self.persistent |= persistent;
        self.alignment_log2 = self.alignment_log2.max(alignment.ilog2() as u8);
    }

    fn absorb(&mut self, request: &Request) {
        self.orders.extend_from_slice(&request.orders);
        self.widen(
            request.lifespan,
            request.persistent,
            request.natural_alignment(),
        );
    }
}

impl Table {
    /// Where something `offset` elements into a contiguous tensor lies in that tensor's root.
    fn offset_through(&self, key: Key, offset: u64) -> Result<u64, ErrorKind> {
        ensure(self.is_contiguous(key), ErrorKind::NotContiguous)?;
        let offset = self.in_root_elements(key, offset)?;
        (self.offset(key).checked_add(offset)).ok_or(ErrorKind::Overrun)
    }

    fn join_rings(&mut self, one: Key, other: Key) {
        let after_one = self.tensors[one].sibling;
        self.tensors[one].sibling = mem::replace(&mut self.tensors[other].sibling, after_one);
    }

    fn add_alias(
        &mut self,
        request: &Request,
        parent: Key,
        offset: u64,
        extent: u64,
    ) -> Result<Key, ErrorKind> {
        let vacancy = self.vacancy(request.name)?;
        let root = self.root(parent);
        ensure(
            request.initializer == Initializer::None,
            ErrorKind::Invalid("only a root has an initializer"),
        )?;
        ensure(
            request.fixed_offset.is_none(),
            ErrorKind::Invalid("only a root has a fixed offset"),
        )?;
        let extent = match request.element {
            own if own == root.element => extent,
            own if root.element == ElementType::U8 && !own.is_quantized() => {
                own.bytes_for(extent).ok_or(ErrorKind::Overflow)?
            }
            _ => return Err(ErrorKind::Mismatch(Property::Type)),
        };
        within(offset, extent, root.elements)?;
        root.admits(request, offset)?;

        let position = root.origin.wrapping_add(offset);
        let key = self.insert(request, vacancy, self.tensors[parent].root, extent);
        self.tensors[key].position = position;
        self.join_rings(parent, key);
        let root = self.root_mut(parent);
        root.members += 1;
        root.absorb(request);
        Ok(key)
    }

    pub fn add_view(
        &mut self,
        parent: Key,
        offset: u64,
        request: &Request,
    ) -> Result<Key, ErrorKind> {
        let elements = request.validate()?;
        agree(request.layout, self.root(parent).layout, Property::Layout)?;
        self.add_alias(
            request,
            parent,
            self.offset_through(parent, offset)?,
            elements,
        )
    }

    pub fn add_sub_tensor(
        &mut self,
        parent: Key,
        coordinates: &[u64],
        request: &Request,
    ) -> Result<Key, ErrorKind> {
        request.validate()?;
        agree(
            Some(request.element),
            self.tensors[parent].element,
            Property::Type,
        )?;
        let outer = &self.tensors[parent].shape;
        agree(Some(request.shape.len()), outer.len(), Property::Rank)?;
        agree(Some(coordinates.len()), outer.len(), Property::Rank)?;
        within_axes(coordinates, &request.shape, outer)?;
        let strides = self.strides(parent);
        let extent = strided_extent(&request.shape, &strides)?;
        let corner = self.in_root_elements(parent, corner(coordinates, &strides, extent)?)?;
        let offset = self
            .offset(parent)
            .checked_add(corner)
            .ok_or(ErrorKind::Overrun)?;
        let key = self.add_alias(request, parent, offset, extent)?;
        self.tensors[key].window = Some(Box::new(Window {
            parent,
            coordinates: Shape::from_slice(coordinates),
            strides,
        }));
        Ok(key)
    }

    /// Merges `request` into the tensor's root. Unless `exact`, it need not restate the initializer.
    pub fn extend(&mut self, key: Key, request: &Request, exact: bool) -> Result<(), ErrorKind> {
        request.validate()?;
        let root = self.root(key);
        let initializer = if root.owner == key {
            root.initializer
        } else {
            Initializer::None
        };
        let stated = Some(request.initializer).filter(|&i| exact || i != Initializer::None);
        agree(
            Some(&request.shape),
            &self.tensors[key].shape,
            Property::Shape,
        )?;
        agree(stated, initializer, Property::Initializer)?;
        agree(request.layout, root.layout, Property::Layout)?;
        agree(
            Some(request.element),
            self.tensors[key].element,
            Property::Type,
        )?;
        agree(
            request.fixed_offset.map(Some),
            self.fixed.get(key).copied(),
            Property::Offset,
        )?;
        root.admits(request, self.offset(key))?;
        let root = self.root_mut(key);
        root.absorb(request);
        root.weight_gradient = false;
        let tensor = &mut self.tensors[key];
        tensor.keeps_rank |= request.keeps_rank;
        tensor.alignment_log2 = tensor.alignment_log2.max(request.alignment.ilog2() as u8);
        Ok(())
    }

    fn check_re_source(&self, key: Key, target: Key, offset: u64) -> Result<(), ErrorKind> {
        let (moved, host) = (self.root(key), self.root(target));
        ensure(moved.owner != host.owner, ErrorKind::Cycle)?;
        host.check_lifespan(Some(moved.lifespan))?;
        ensure(
            !moved.lifespan.contains(Lifespan::VIRTUAL),
            ErrorKind::Unmanaged,
        )?;
        ensure(!moved.attached && !host.attached, ErrorKind::ReadOnly)?;
        agree(Some(moved.element), host.element, Property::Type)?;
        ensure(
            !self.fixed.contains_key(moved.owner),
            ErrorKind::Mismatch(Property::Offset),
        )?;
        agree(Some(moved.layout), host.layout, Property::Layout)?;
        agree(Some(moved.memory), host.memory, Property::Memory)?;
        agree(
            Some(moved.quantization),
            host.quantization,
            Property::Quantization,
        )?;
        ensure(
            !moved.has_scales(),
            ErrorKind::Mismatch(Property::Quantization),
        )?;
        let same_constant = moved.initializer == host.initializer
            && !moved.initializer.is_random()
            && host.lifespan.is_managed();
        ensure(
            moved.initializer == Initializer::None || same_constant,
            ErrorKind::Mismatch(Property::Initializer),
        )?;
        within(offset, moved.elements, host.elements)?;
        host.check_alignment(offset, moved.alignment())
    }

    pub fn re_source(&mut self, key: Key, target: Key, offset: u64) -> Result<(), ErrorKind> {
        let offset = self.offset_through(target, offset)?;
        self.check_re_source(key, target, offset)?;
        let (from, into) = (self.tensors[key].root, self.tensors[target].root);
        let [moved, host] = self
            .roots
            .get_disjoint_mut([from as usize, into as usize])
            .map_err(|_| ErrorKind::Cycle)?;
        let shift = host.origin.wrapping_add(offset).wrapping_sub(moved.origin);
        let moved_is_smaller = moved.members <= host.members;
        if moved.orders.len() > host.orders.len() {
            mem::swap(&mut moved.orders, &mut host.orders);
        }
        host.orders
            .extend(mem::replace(&mut moved.orders, Orders::new()));
        host.widen(Some(moved.lifespan), moved.persistent, moved.alignment());
        host.weight_gradient = false;
        host.members += mem::take(&mut moved.members);

        // Relabelling only the smaller family keeps any series of merges at O(n log n).
        if moved_is_smaller {
            self.relabel(key, into, shift);
        } else {
            host.origin = host.origin.wrapping_sub(shift);
            mem::swap(moved, host);
            self.relabel(target, from, shift.wrapping_neg());
        }
        self.join_rings(key, target);
        Ok(())
    }

    fn relabel(&mut self, start: Key, root: u32, shift: u64) {
        let mut key = start;
        loop {
            let tensor = &mut self.tensors[key];
            tensor.root = root;
            tensor.position = tensor.position.wrapping_add(shift);
            key = tensor.sibling;
            if key == start {
                return;
            }
        }
    }
}
