//! The registered tensors and the roots that own their storage.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering};

use slotmap::{Key as _, KeyData, SlotMap};

use super::error::ensure;
use super::names::{Names, Vacancy};
use super::request::{Orders, Shape, count_elements};
use super::{ErrorKind, Lifespan, Request};
use crate::tensor::{ElementType, Initializer, Layout, Quantization};

/// The most tensors that a pool may register between resets.
pub const MAX_TENSORS: usize = 1 << 28;

slotmap::new_key_type! {
    pub(super) struct Key;
}

/// Something that a few tensors have. The sparse map needs `std`.
#[cfg(not(target_os = "none"))]
pub(super) type KeyMap<T> = slotmap::SparseSecondaryMap<Key, T>;
#[cfg(target_os = "none")]
pub(super) type KeyMap<T> = slotmap::SecondaryMap<Key, T>;

/// A tensor's handle. It carries its pool's identity, and goes stale when that pool is reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TensorId {
    pool: u64,
    key: Key,
}

impl TensorId {
    /// The handle as plain numbers, to pass through another language.
    pub fn to_bits(self) -> [u64; 2] {
        [self.pool, self.key.data().as_ffi()]
    }

    /// The reverse of [`to_bits`](Self::to_bits). Pools check made-up handles like any other.
    pub fn from_bits([pool, key]: [u64; 2]) -> Self {
        let key = KeyData::from_ffi(key).into();
        Self { pool, key }
    }
}

/// What makes a tensor a sub-tensor.
#[derive(Debug)]
pub(super) struct Window {
    pub parent: Key,
    pub coordinates: Shape,
    pub strides: Shape,
}

#[derive(Debug)]
pub(super) struct Tensor {
    pub shape: Shape,
    /// The root's elements from an origin that its family shares, wrapping. See [`Root::origin`].
    pub position: u64,
    /// The root's elements from its own first to its last, gaps included.
    pub extent: u64,
    pub window: Option<Box<Window>>,
    /// The next in the ring of tensors that share its root.
    pub sibling: Key,
    /// Its place in the registration sequence, which is also its name's number.
    pub number: u32,
    pub root: u32,
    pub keeps_rank: bool,
    /// The root's, unless it is a typed view of bytes.
    pub element: ElementType,
    /// What it needs itself, wherever it is moved to in its root.
    pub alignment_log2: u8,
}

/// Storage, and all that the tensors in it have in common.
#[derive(Debug)]
pub(super) struct Root {
    /// The tensor that was requested as this root.
    pub owner: Key,
    /// The owner's position. Merging two families then shifts only the smaller one.
    pub origin: u64,
    pub elements: u64,
    pub bytes: u64,
    /// Unsorted, and possibly repeated.
    pub orders: Orders,
    /// Zero once the root has been merged into another or freed.
    pub members: u32,
    pub quantization: Option<Quantization>,
    pub lifespan: Lifespan,
    pub alignment_log2: u8,
    pub memory: u8,
    pub element: ElementType,
    pub layout: Layout,
    pub initializer: Initializer,
    pub persistent: bool,
    pub weight_gradient: bool,
    /// Whether its value comes from a read-only store.
    pub attached: bool,
}

impl Root {
    pub fn alignment(&self) -> u64 {
        1 << self.alignment_log2
    }

    pub fn has_scales(&self) -> bool {
        matches!(self.quantization, Some(Quantization::PerChannel { .. }))
    }

    /// The bytes of `elements` elements. They lie in a root, so the result cannot overflow.
    pub fn bytes_of(&self, elements: u64) -> u64 {
        self.element.bytes_for(elements).unwrap_or(u64::MAX)
    }

    /// Where the per-channel scales lie, if there are any.
    pub fn scales(&self) -> Option<Range<u64>> {
        self.has_scales()
            .then(|| self.bytes_of(self.elements).next_multiple_of(4)..self.bytes)
    }

    /// The elements and bytes that this root would have with another shape.
    pub fn measure(&self, shape: &[u64]) -> Result<(u64, u64), ErrorKind> {
        let elements = count_elements(shape)?;
        let mut bytes = self.element.bytes_for(elements);
        if self.has_scales() && elements > 0 {
            let scales = shape.last().unwrap_or(&1).checked_mul(4);
            bytes = bytes.and_then(|b| b.checked_next_multiple_of(4)?.checked_add(scales?));
        }
        Ok((elements, bytes.ok_or(ErrorKind::Overflow)?))
    }

    pub fn sorted_orders(&self) -> Vec<super::Order> {
        let mut orders = self.orders.to_vec();
        orders.sort_unstable();
        orders.dedup();
        orders
    }
}

#[derive(Debug)]
pub(super) struct Table {
    identity: u64,
    pub tensors: SlotMap<Key, Tensor>,
    pub roots: Vec<Root>,
    pub names: Names,
    /// Tensors by number, freed ones included.
    pub sequence: Vec<Key>,
    /// The fixed offsets of roots, by owner.
    pub fixed: KeyMap<u64>,
    /// Whether a batch change may have pushed an alias out of bounds.
    pub resized: bool,
}

impl Default for Table {
    fn default() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        Self {
            identity: NEXT.fetch_add(1, Ordering::Relaxed) as u64,
            tensors: SlotMap::default(),
            roots: Vec::new(),
            names: Names::default(),
            sequence: Vec::new(),
            fixed: KeyMap::default(),
            resized: false,
        }
    }
}

impl Table {
    pub fn clear(&mut self) {
        self.tensors.clear();
        self.roots.clear();
        self.names = Names::default();
        self.sequence.clear();
        self.fixed.clear();
        self.resized = false;
    }

    pub fn id(&self, key: Key) -> TensorId {
        let pool = self.identity;
        TensorId { pool, key }
    }

    pub fn key(&self, id: TensorId) -> Result<Key, ErrorKind> {
        ensure(id.pool == self.identity, ErrorKind::ForeignHandle)?;
        ensure(self.tensors.contains_key(id.key), ErrorKind::StaleHandle)?;
        Ok(id.key)
    }

    pub fn find(&self, name: &str) -> Option<Key> {
        let key = self.sequence[self.names.find(name).ok()? as usize];
        self.tensors.contains_key(key).then_some(key)
    }

    pub fn name(&self, key: Key) -> &str {
        self.names.get(self.tensors[key].number)
    }

    pub fn root(&self, key: Key) -> &Root {
        &self.roots[self.tensors[key].root as usize]
    }

    pub fn root_mut(&mut self, key: Key) -> &mut Root {
        &mut self.roots[self.tensors[key].root as usize]
    }

    /// Elements from the start of the tensor's root.
    pub fn offset(&self, key: Key) -> u64 {
        self.tensors[key]
            .position
            .wrapping_sub(self.root(key).origin)
    }

    pub fn vacancy(&self, name: &str) -> Result<Vacancy, ErrorKind> {
        ensure(!name.is_empty(), ErrorKind::EmptyName)?;
        ensure(self.sequence.len() < MAX_TENSORS, ErrorKind::Overflow)?;
        self.names.find(name).err().ok_or(ErrorKind::Duplicate)
    }

    /// Adds a tensor at the origin of `root`, in a ring of its own.
    pub fn insert(&mut self, request: &Request, vacancy: Vacancy, root: u32, extent: u64) -> Key {
        let number = self.names.add(request.name, vacancy);
        let key = self.tensors.insert_with_key(|key| Tensor {
            shape: Shape::from_slice(&request.shape),
            position: 0,
            extent,
            window: None,
            sibling: key,
            number,
            root,
            keeps_rank: request.keeps_rank,
            element: request.element,
            alignment_log2: request.natural_alignment().ilog2() as u8,
        });
        self.sequence.push(key);
        key
    }

    pub fn add_root(&mut self, request: &Request) -> Result<Key, ErrorKind> {
        let vacancy = self.vacancy(request.name)?;
        request.validate()?;
        let element = request.element;
        let mut root = Root {
            owner: Key::null(),
            origin: 0,
            elements: 0,
            bytes: 0,
            orders: Orders::from_slice(&request.orders),
            members: 1,
            quantization: element
                .is_quantized()
                .then(|| request.quantization.unwrap_or_default()),
            lifespan: request.lifespan.unwrap_or(Lifespan::ITERATION),
            alignment_log2: 0,
            memory: request.memory.unwrap_or(0),
            element,
            layout: request.layout.unwrap_or_default(),
            initializer: request.initializer,
            persistent: request.persistent,
            weight_gradient: request.weight_gradient,
            attached: false,
        };
        (root.elements, root.bytes) = root.measure(&request.shape)?;
        let scales = if root.has_scales() { 4 } else { 1 };
        root.alignment_log2 = request.natural_alignment().max(scales).ilog2() as u8;
        ensure(
            request
                .fixed_offset
                .unwrap_or(0)
                .is_multiple_of(root.alignment()),
            ErrorKind::Misaligned(root.alignment()),
        )?;
        root.owner = self.insert(request, vacancy, self.roots.len() as u32, root.elements);
        let key = root.owner;
        self.roots.push(root);
        self.fixed
            .extend(request.fixed_offset.map(|offset| (key, offset)));
        Ok(key)
    }

    pub fn set_batch(&mut self, key: Key, batch: u64) -> Result<(), ErrorKind> {
        let (tensor, root) = (&self.tensors[key], self.root(key));
        let mut shape = tensor.shape.clone();
        shape[0] = batch;
        let extent = self.extent_of(key, &shape)?;
        if root.owner == key {
            ensure(!root.attached, ErrorKind::ReadOnly)?;
            let size = root.measure(&shape)?;
            let root = self.root_mut(key);
            (root.elements, root.bytes) = size;
        }
        let tensor = &mut self.tensors[key];
        (tensor.shape, tensor.extent) = (shape, extent);
        self.resized = true;
        Ok(())
    }
}
