//! Where an alias lies in its root, and whether it fits there.

use super::error::ensure;
use super::request::{Shape, count_elements};
use super::table::{Key, Table, Window};
use super::{ErrorKind, Result};

pub(super) fn within(start: u64, length: u64, limit: u64) -> Result<(), ErrorKind> {
    ensure(
        start.checked_add(length).is_some_and(|end| end <= limit),
        ErrorKind::Overrun,
    )
}

pub(super) fn within_axes(
    coordinates: &[u64],
    shape: &[u64],
    parent: &[u64],
) -> Result<(), ErrorKind> {
    (0..parent.len()).try_for_each(|axis| within(coordinates[axis], shape[axis], parent[axis]))
}

fn dot(steps: impl Iterator<Item = u64>, strides: &[u64]) -> Result<u64, ErrorKind> {
    steps
        .zip(strides)
        .try_fold(0u64, |sum, (steps, &stride)| {
            sum.checked_add(steps.checked_mul(stride)?)
        })
        .ok_or(ErrorKind::Overflow)
}

/// Elements from the first of a strided tensor to its last.
pub(super) fn strided_extent(shape: &[u64], strides: &[u64]) -> Result<u64, ErrorKind> {
    if count_elements(shape)? == 0 {
        return Ok(0);
    }
    let last = dot(shape.iter().map(|length| length - 1), strides)?;
    last.checked_add(1).ok_or(ErrorKind::Overflow)
}

/// Elements from the start of a parent to a sub-tensor. An empty one's corner may lie past the
/// root's end, so it sits at its parent's start.
pub(super) fn corner(coordinates: &[u64], strides: &[u64], extent: u64) -> Result<u64, ErrorKind> {
    match extent {
        0 => Ok(0),
        _ => dot(coordinates.iter().copied(), strides),
    }
}

impl Table {
    fn write_strides(&self, key: Key, strides: &mut [u64]) {
        let tensor = &self.tensors[key];
        if let Some(window) = &tensor.window {
            return strides.copy_from_slice(&window.strides);
        }
        let mut below = 1;
        for (stride, length) in strides.iter_mut().zip(&tensor.shape).rev() {
            (*stride, below) = (below, below * length);
        }
    }

    pub fn strides(&self, key: Key) -> Shape {
        let mut strides = Shape::from_elem(0, self.tensors[key].shape.len());
        self.write_strides(key, &mut strides);
        strides
    }

    /// `elements` of a tensor, counted in those of its root. They differ in a typed view of bytes.
    pub fn in_root_elements(&self, key: Key, elements: u64) -> Result<u64, ErrorKind> {
        match self.tensors[key].element {
            own if own == self.root(key).element => Ok(elements),
            own => own.bytes_for(elements).ok_or(ErrorKind::Overflow),
        }
    }

    /// The extent that a tensor would have with another shape.
    pub fn extent_of(&self, key: Key, shape: &[u64]) -> Result<u64, ErrorKind> {
        let elements = match &self.tensors[key].window {
            Some(window) => strided_extent(shape, &window.strides)?,
            None => count_elements(shape)?,
        };
        self.in_root_elements(key, elements)
    }

    pub fn is_contiguous(&self, key: Key) -> bool {
        let tensor = &self.tensors[key];
        tensor.window.is_none()
            || self.in_root_elements(key, tensor.shape.iter().product()) == Ok(tensor.extent)
    }

    fn check_inside(&self, key: Key) -> Result<(), ErrorKind> {
        let tensor = &self.tensors[key];
        within(self.offset(key), tensor.extent, self.root(key).elements)?;
        tensor.window.as_ref().map_or(Ok(()), |window| {
            let parent = &self.tensors[window.parent].shape;
            within_axes(&window.coordinates, &tensor.shape, parent)
        })
    }

    fn follow_parent(&mut self, key: Key, window: &mut Window) -> Result<(), ErrorKind> {
        self.write_strides(window.parent, &mut window.strides);
        let extent = strided_extent(&self.tensors[key].shape, &window.strides)?;
        let corner = corner(&window.coordinates, &window.strides, extent)?;
        let corner = self.in_root_elements(key, corner)?;
        let offset = self.offset(window.parent).checked_add(corner);
        let position = self
            .root(key)
            .origin
            .wrapping_add(offset.ok_or(ErrorKind::Overrun)?);
        let extent = self.in_root_elements(key, extent)?;
        let tensor = &mut self.tensors[key];
        (tensor.position, tensor.extent) = (position, extent);
        Ok(())
    }

    /// After shapes have changed, has a sub-tensor follow its parent, and checks any alias.
    pub fn refit(&mut self, key: Key) -> Result<(), ErrorKind> {
        if let Some(mut window) = self.tensors[key].window.take() {
            let followed = self.follow_parent(key, &mut window);
            self.tensors[key].window = Some(window);
            followed?;
        }
        self.check_inside(key)?;
        let alignment = 1 << self.tensors[key].alignment_log2;
        self.root(key).check_alignment(self.offset(key), alignment)
    }

    /// Finds the first alias that a change of shape has left out of bounds.
    pub fn check_bounds(&self) -> Result<()> {
        let suspects = self.sequence.iter().take_while(|_| self.resized);
        let mut suspects = suspects.filter(|&&key| self.tensors.contains_key(key));
        suspects.try_for_each(|&key| {
            self.check_inside(key)
                .map_err(|kind| kind.at(self.name(key)))
        })
    }
}
