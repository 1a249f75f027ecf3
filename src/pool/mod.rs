//! The tensor pool: request tensors, plan their memory, allocate it once, and borrow them by order.
//!
//! An *order* is a step of the host's schedule. A *root* owns storage, which its views and
//! sub-tensors share. Roots that are never valid at the same order may be given the same bytes.
//!
//! ```
//! use tenpool::planners::Auto;
//! use tenpool::pool::{Pool, Request};
//! use tenpool::tensor::ElementType::F32;
//!
//! let mut pool = Pool::new();
//! let x = pool.request(Request::new("x", &[4], F32).orders([0, 1]))?;
//! let y = pool.request(Request::new("y", &[4], F32).orders([1, 2]))?;
//! let z = pool.request(Request::new("z", &[4], F32).orders([2]))?;
//! pool.finalize(&Auto, 0..=2)?;
//! assert_eq!(pool.planned_bytes(), 32); // z reuses the bytes of x
//! pool.allocate()?;
//!
//! pool.begin(0)?;
//! pool.write(x)?.copy_from_slice(&[1.0f32, 2.0, 3.0, 4.0]);
//! for (order, input, output) in [(1, x, y), (2, y, z)] {
//!     let ([output], inputs) = pool.lend(order, [output])?;
//!     for (out, value) in output.into_slice::<f32>()?.iter_mut().zip(inputs.read::<f32>(input)?) {
//!         *out = value * value;
//!     }
//! }
//! assert_eq!(pool.read::<f32>(z)?, [1.0, 16.0, 81.0, 256.0]);
//! assert!(pool.read::<f32>(x).is_err()); // no longer valid
//! # Ok::<(), tenpool::pool::Error>(())
//! ```
//!
//! Misuse is an [`Error`], never a panic, and a rejected call changes nothing.

mod alias;
mod allocate;
mod builder;
mod clock;
mod error;
mod exchange;
mod geometry;
mod info;
mod lend;
mod lifespan;
mod loan;
mod names;
mod offsets;
mod plan;
mod pose;
mod request;
mod resize;
mod saved;
mod setup;
mod stack;
#[cfg(feature = "swap")]
mod swap;
mod table;

use core::fmt;

pub use allocate::Allocation;
pub use builder::{Builder, Executor};
pub use error::{Error, ErrorKind, Property, Result};
pub use info::TensorInfo;
pub use lend::Reader;
pub use lifespan::Lifespan;
pub use loan::{TensorMut, TensorRef};
pub use plan::{ArenaPlan, Placement};
pub use request::{MAX_ALIGNMENT, Request};
pub use resize::Size;
pub use saved::SavedPlan;
#[cfg(feature = "swap")]
pub use swap::{Eviction, Swap};
pub use table::{MAX_TENSORS, TensorId};

use crate::arena::Memory;
use allocate::Storage;
use error::ensure;
use plan::PoolPlan;
use table::{Key, KeyMap, Table};

/// A step of the host's schedule.
pub type Order = u32;

/// Tensors, their plan and their memory. `'m` is the life of any memory that the host lends; a
/// pool that borrows none is a `Pool<'static>`.
///
/// Calls that change the requests are *edits*. They fail while the pool is allocated, and
/// otherwise discard its plan.
#[derive(Default)]
pub struct Pool<'m> {
    table: Table,
    plan: Option<PoolPlan>,
    storage: Option<Storage<'m>>,
    /// The memory of unmanaged roots, by owner.
    external: KeyMap<Memory<'m>>,
    setup: setup::Setup,
    #[cfg(feature = "swap")]
    swap: swap::Settings,
}

impl Pool<'_> {
    /// An empty pool.
    pub fn new() -> Self {
        Self::default()
    }

    fn edit<T>(
        &mut self,
        change: impl FnOnce(&mut Table) -> Result<T, ErrorKind>,
    ) -> Result<T, ErrorKind> {
        ensure(self.storage.is_none(), ErrorKind::Allocated)?;
        let result = change(&mut self.table)?;
        self.plan = None;
        Ok(result)
    }

    fn register(
        &mut self,
        name: &str,
        add: impl FnOnce(&mut Table) -> Result<Key, ErrorKind>,
    ) -> Result<TensorId> {
        let key = self.edit(add).map_err(|kind| kind.at(name))?;
        Ok(self.table.id(key))
    }

    /// Registers an alias. In a resizable pool, one that asks nothing new of its root is no edit.
    fn register_alias(
        &mut self,
        parent: TensorId,
        request: &Request,
        add: impl FnOnce(&mut Table, Key) -> Result<Key, ErrorKind>,
    ) -> Result<TensorId> {
        let Some(resizer) = self.storage.as_mut().and_then(|s| s.resizer.as_mut()) else {
            return self.register(request.name, |table| add(table, table.key(parent)?));
        };
        let named = |kind: ErrorKind| kind.at(request.name);
        let parent = self.table.key(parent).map_err(named)?;
        if !self.table.root(parent).covers(request) {
            let why = "this alias would add to the orders, lifespan or alignment of its root";
            return Err(named(ErrorKind::Allocated).because(why));
        }
        let key = add(&mut self.table, parent).map_err(named)?;
        resizer.admit(&self.table, key);
        Ok(self.table.id(key))
    }

    /// Edits one tensor, and names it in any error.
    fn edit_tensor(
        &mut self,
        id: TensorId,
        change: impl FnOnce(&mut Table, Key) -> Result<(), ErrorKind>,
    ) -> Result<Key> {
        let key = self.table.key(id)?;
        let result = self.edit(|table| change(table, key));
        result.map_err(|kind| kind.at(self.table.name(key)))?;
        Ok(key)
    }

    /// Registers a root. It has no memory until the pool is allocated.
    ///
    /// # Errors
    /// An empty or duplicate name, a size that overflows, or settings that do not suit the type.
    pub fn request(&mut self, request: Request) -> Result<TensorId> {
        self.register(request.name, |table| table.add_root(&request))
    }

    /// Registers a contiguous alias that starts `offset` elements into `parent`. It may pass the
    /// end of `parent`, but not of their root. Its orders and lifespan merge into the root.
    ///
    /// A `U8` root is raw bytes, and a view of it may have any type that is not quantised. A
    /// [resizable](Self::make_resizable) pool takes new aliases while it is allocated, if their
    /// roots already have their orders, lifespan and alignment.
    ///
    /// # Errors
    /// As [`request`](Self::request); an overrun; a type or layout that the root cannot hold; an
    /// initializer; or an unmanaged view of a managed root.
    pub fn view(&mut self, parent: TensorId, offset: u64, request: Request) -> Result<TensorId> {
        self.register_alias(parent, &request, |table, parent| {
            table.add_view(parent, offset, &request)
        })
    }

    /// Registers an alias at per-axis `coordinates` in `parent`, with its strides and layout.
    ///
    /// # Errors
    /// As [`view`](Self::view), except for the layout; another rank; or an overrun on any axis.
    pub fn sub_tensor(
        &mut self,
        parent: TensorId,
        coordinates: &[u64],
        request: Request,
    ) -> Result<TensorId> {
        self.register_alias(parent, &request, |table, parent| {
            table.add_sub_tensor(parent, coordinates, &request)
        })
    }

    /// Merges the request's orders and lifespan into the root of the tensor that it names.
    ///
    /// # Errors
    /// An unknown name, a description that differs, or an unmanaged lifespan for a managed root.
    pub fn extend(&mut self, request: Request) -> Result<TensorId> {
        self.register(request.name, |table| {
            let key = table.find(request.name).ok_or(ErrorKind::Unknown)?;
            table.extend(key, &request, false).map(|()| key)
        })
    }

    /// Adds orders to the root of `tensor`.
    ///
    /// # Errors
    /// A bad handle, or an allocated pool.
    pub fn add_orders(
        &mut self,
        tensor: TensorId,
        orders: impl IntoIterator<Item = Order>,
    ) -> Result<()> {
        let added = self.edit_tensor(tensor, |table, key| {
            table.root_mut(key).orders.extend(orders);
            Ok(())
        });
        added.map(drop)
    }

    /// [Extends](Self::extend) the named tensor, or [requests](Self::request) it if it is new.
    ///
    /// # Errors
    /// As those calls; an unmanaged lifespan; or another initializer than the tensor has.
    pub fn request_or_extend(&mut self, request: Request) -> Result<TensorId> {
        self.register(request.name, |table| {
            ensure(
                request.lifespan.is_none_or(Lifespan::is_managed),
                ErrorKind::Unmanaged,
            )?;
            match table.find(request.name) {
                Some(key) => table.extend(key, &request, true).map(|()| key),
                None => table.add_root(&request),
            }
        })
    }

    /// Moves the whole root of `tensor`, with its aliases, to `offset` elements into `target`.
    /// Orders and lifespans merge, and memory that filled the moved root is detached.
    ///
    /// # Errors
    /// An overrun; a shared root; a differing type, layout or memory; an unmanaged root moved into
    /// a managed one; or an initializer, stored scales, alignment or fixed offset that would be lost.
    pub fn re_source(&mut self, tensor: TensorId, target: TensorId, offset: u64) -> Result<()> {
        let owner = self.info(tensor)?.storage().owner;
        self.edit_tensor(tensor, |table, key| {
            table.re_source(key, table.key(target)?, offset)
        })?;
        self.external.remove(owner);
        Ok(())
    }

    /// Sets the leading axis of this tensor alone. The next [`finalize`](Self::finalize) checks
    /// that every alias still fits. Setting the present value does nothing, at any time.
    ///
    /// # Errors
    /// A batch of zero, a scalar, or a size that overflows.
    pub fn set_batch(&mut self, tensor: TensorId, batch: u64) -> Result<()> {
        let info = self.info(tensor)?;
        match info.shape().first() {
            None => Err(ErrorKind::Invalid("a scalar has no batch").at(info.name())),
            _ if batch == 0 => Err(ErrorKind::Invalid("a batch cannot be zero").at(info.name())),
            Some(&present) if present == batch => Ok(()),
            _ => self
                .edit_tensor(tensor, |table, key| table.set_batch(key, batch))
                .map(drop),
        }
    }

    /// The handle of the tensor with this name.
    ///
    /// # Errors
    /// If there is none.
    pub fn find(&self, name: &str) -> Result<TensorId> {
        let key = self
            .table
            .find(name)
            .ok_or_else(|| ErrorKind::Unknown.at(name))?;
        Ok(self.table.id(key))
    }

    /// Describes a tensor, in constant time.
    ///
    /// # Errors
    /// A stale handle, or another pool's.
    pub fn info(&self, tensor: TensorId) -> Result<TensorInfo<'_>> {
        Ok(self.describe(self.table.key(tensor)?))
    }

    fn describe(&self, key: Key) -> TensorInfo<'_> {
        let table = &self.table;
        TensorInfo { table, key }
    }

    /// Every tensor, in registration sequence.
    pub fn tensors(&self) -> impl Iterator<Item = TensorInfo<'_>> {
        let table = &self.table;
        let keys = table
            .sequence
            .iter()
            .filter(|&&key| table.tensors.contains_key(key));
        keys.map(move |&key| TensorInfo { table, key })
    }

    /// Deallocates, and forgets every request. All handles go stale.
    pub fn reset(&mut self) {
        self.deallocate();
        self.plan = None;
        self.table.clear();
        self.setup.forget_schedule();
        #[cfg(feature = "swap")]
        self.swap.forget_tensors();
    }
}

impl fmt::Debug for Pool<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("tensors", &self.table.tensors.len())
            .field("arenas", &self.arenas())
            .field("allocated", &self.is_allocated())
            .finish_non_exhaustive()
    }
}
