//! Tensors that leave the arena between uses, and tensors that come from files.

mod calls;
mod swapper;
mod timetable;

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fmt};

use slotmap::SparseSecondaryMap;

pub(super) use swapper::Swapper;
pub(super) use timetable::Timetable;

use super::allocate::{Arenas, Start};
use super::error::ensure;
use super::plan::PoolPlan;
use super::table::{Key, Root, Table};
use super::{Error, ErrorKind, Lifespan, Order, Pool, Result, TensorId};
use crate::arena::{Extent, Mover, Store, SwapFile};
use crate::tensor::Initializer;

/// Which of its idle periods a root spends outside the arena.
///
/// Unless it is `Never`, a long-term root is also outside before its first use in the window and
/// after its last.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Eviction {
    /// None: the root stays put, and costs no transfers.
    #[default]
    Never,
    /// Every period of at least this many orders between two uses.
    WhenIdle(u32),
    /// The periods that follow its uses at these orders.
    After(Vec<Order>),
}

impl Eviction {
    fn sorted(mut self) -> Self {
        if let Self::After(orders) = &mut self {
            orders.sort_unstable();
        }
        self
    }
}

/// How a pool swaps.
///
/// ```
/// use tenpool::planners::Auto;
/// use tenpool::pool::{Eviction, Pool, Request, Swap};
/// use tenpool::tensor::ElementType::F32;
///
/// let mut pool = Pool::new();
/// pool.set_swap(Some(Swap::new().look_ahead(1)))?;
/// let saved = pool.request(Request::new("saved", &[256], F32).orders([0, 5]))?;
/// pool.request(Request::new("other", &[256], F32).orders([1, 3]))?;
/// pool.set_eviction(saved, Eviction::WhenIdle(2))?;
/// pool.finalize(&Auto, 0..=5)?;
/// assert_eq!(pool.planned_bytes(), 1024); // the two take turns
/// pool.allocate()?;
///
/// for order in 0..=5 {
///     pool.begin(order)?;
///     match order {
///         0 => pool.write(saved)?.fill(7.0f32),
///         5 => assert_eq!(pool.read::<f32>(saved)?, [7.0; 256]),
///         _ => {}
///     }
///     pool.end(order)?;
/// }
/// # Ok::<(), tenpool::pool::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Swap {
    look_ahead: u32,
    write_behind: u32,
    eviction: Eviction,
    directory: Option<PathBuf>,
    named: bool,
    store: Option<Arc<dyn Store>>,
}

impl Swap {
    /// Swaps on demand, to a file in the system's temporary directory. Only roots that are
    /// [attached](Pool::attach) or given an [eviction](Pool::set_eviction) take part.
    pub fn new() -> Self {
        Self::default()
    }

    /// Loads tensors this many orders before they are used, and plans their bytes from then.
    pub fn look_ahead(mut self, orders: u32) -> Self {
        self.look_ahead = orders;
        self
    }

    /// Plans an evicted tensor's bytes for this many more orders, so that the write can run
    /// behind them. With zero, the next order waits for it.
    pub fn write_behind(mut self, orders: u32) -> Self {
        self.write_behind = orders;
        self
    }

    /// Sets the eviction of every root that has none of its own.
    pub fn eviction(mut self, eviction: Eviction) -> Self {
        self.eviction = eviction.sorted();
        self
    }

    /// Puts the backing file in this directory.
    pub fn directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.directory = Some(directory.into());
        self
    }

    /// Gives the backing file a visible name, `tenpool-*.swap`. Without one, the system removes
    /// it even if the process is killed.
    pub fn named_file(mut self) -> Self {
        self.named = true;
        self
    }

    /// Swaps to the host's store, from position zero, instead of a file. It serves one allocated
    /// pool at a time.
    pub fn store(mut self, store: Arc<dyn Store>) -> Self {
        self.store = Some(store);
        self
    }

    fn open(&self) -> Result<Arc<dyn Store>> {
        if let Some(store) = &self.store {
            return Ok(store.clone());
        }
        let directory = self.directory.clone().unwrap_or_else(env::temp_dir);
        Ok(Arc::new(
            SwapFile::create(&directory, self.named).map_err(Error::io)?,
        ))
    }
}

impl fmt::Debug for Swap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Swap")
            .field("look_ahead", &self.look_ahead)
            .field("write_behind", &self.write_behind)
            .field("eviction", &self.eviction)
            .finish_non_exhaustive()
    }
}

/// What the host has said about swapping. The maps are keyed by the owner of a root.
#[derive(Default)]
pub(super) struct Settings {
    swap: Option<Swap>,
    evictions: SparseSecondaryMap<Key, Eviction>,
    extents: SparseSecondaryMap<Key, Extent>,
}

impl Settings {
    pub fn forget_tensors(&mut self) {
        self.evictions.clear();
        self.extents.clear();
    }

    /// Whether the host has asked for this root in particular to leave the arena.
    pub fn is_evicted(&self, root: &Root) -> bool {
        let own = self.evictions.get(root.owner);
        self.swap.is_some() && own.is_some_and(|eviction| *eviction != Eviction::Never)
    }

    /// Opens the stores of a plan that swaps.
    pub fn start(
        &self,
        table: &Table,
        plan: &PoolPlan,
        arenas: &Arenas,
        start: Start,
    ) -> Result<Option<Swapper>> {
        let Some(swap) = self
            .swap
            .as_ref()
            .filter(|_| !plan.timetable.roots.is_empty())
        else {
            return Ok(None);
        };
        let (mut homes, mut backing, mut end) = (Vec::new(), None, 0u64);
        for &root in &plan.timetable.roots {
            let root = &table.roots[root as usize];
            if let Some(extent) = self.extents.get(root.owner) {
                homes.push((extent.store.clone(), extent.position));
                continue;
            }
            let store = backing.take().map_or_else(|| swap.open(), Ok)?;
            homes.push((backing.insert(store).clone(), end));
            end = end.checked_add(root.bytes).ok_or(ErrorKind::Overflow)?;
        }
        // A leaked pool ends a borrow without ending its thread, which must then not exist.
        let mover = Mover::new(homes, !arenas.are_borrowed(), start.poison).map_err(Error::io)?;
        Ok(Some(Swapper::new(
            mover,
            table,
            plan,
            start,
            swap.look_ahead,
        )))
    }

    /// Reads an attached root that stays in the arena.
    pub fn read_attached(&self, table: &Table, root: &Root, bytes: &mut [u8]) -> Result<()> {
        let Some(extent) = self.extents.get(root.owner) else {
            return Ok(());
        };
        let read = extent.store.read(extent.position, bytes);
        read.map_err(|error| Error::io(error).at(table.name(root.owner)))
    }
}

impl Pool<'_> {
    /// Turns swapping on or off. This is an edit.
    ///
    /// # Errors
    /// If the pool is allocated.
    pub fn set_swap(&mut self, swap: Option<Swap>) -> Result<()> {
        self.edit(|_| Ok(()))?;
        self.swap.swap = swap;
        Ok(())
    }

    /// Sets when the root of `tensor` leaves the arena, if the pool swaps. This is an edit.
    ///
    /// # Errors
    /// A bad handle, an unmanaged root, or an allocated pool.
    pub fn set_eviction(&mut self, tensor: TensorId, eviction: Eviction) -> Result<()> {
        let key = self.edit_tensor(tensor, |table, key| {
            ensure(table.root(key).lifespan.is_managed(), ErrorKind::Unmanaged)
        })?;
        self.swap
            .evictions
            .insert(self.table.root(key).owner, eviction.sorted());
        Ok(())
    }

    /// Takes the value of the root of `tensor` from a store, which makes it read-only. This is an
    /// edit.
    ///
    /// A virtual root is mapped by [`activate`](Self::activate). A managed root becomes long-term
    /// and is read straight into the arena: for each stay if the pool swaps, and otherwise once,
    /// on allocation.
    ///
    /// # Errors
    /// A placeholder, a root with an initializer, an extent of another size than the root, or a
    /// store that ends too soon.
    pub fn attach(&mut self, tensor: TensorId, extent: Extent) -> Result<()> {
        let name = self.info(tensor)?.name();
        extent.check().map_err(|error| Error::io(error).at(name))?;
        let key = self.edit_tensor(tensor, |table, key| {
            let root = table.root_mut(key);
            let (needed, found, managed) = (root.bytes, extent.bytes, root.lifespan.is_managed());
            ensure(
                managed || root.lifespan.contains(Lifespan::VIRTUAL),
                ErrorKind::Unmanaged,
            )?;
            ensure(needed == found, ErrorKind::WrongSize { needed, found })?;
            ensure(
                root.initializer == Initializer::None,
                ErrorKind::Invalid("an attached tensor cannot have an initializer"),
            )?;
            root.attached = true;
            if managed {
                root.lifespan = root.lifespan | Lifespan::INFERENCE;
            }
            Ok(())
        })?;
        let owner = self.table.root(key).owner;
        self.external.remove(owner);
        self.swap.extents.insert(owner, extent);
        Ok(())
    }

    fn virtual_root(&self, tensor: TensorId) -> Result<&Root> {
        let info = self.info(tensor)?;
        if info.lifespan().contains(Lifespan::VIRTUAL) {
            return Ok(info.storage());
        }
        Err(ErrorKind::Invalid("it is not virtual").at(info.name()))
    }

    /// Brings a virtual tensor into memory, read-only, if it is not there yet. A
    /// [mappable](Extent::mappable) extent of a file is mapped if it is aligned for its type, and
    /// any other is copied.
    ///
    /// # Errors
    /// An ordinary tensor, one with nothing attached, or a failed store.
    pub fn activate(&mut self, tensor: TensorId) -> Result<()> {
        let root = self.virtual_root(tensor)?;
        let (owner, name) = (root.owner, self.table.name(root.owner));
        if !self.external.contains_key(owner) {
            let extent = self
                .swap
                .extents
                .get(owner)
                .ok_or_else(|| ErrorKind::NoMemory.at(name).because("nothing is attached"))?;
            let memory = extent
                .map(root.alignment())
                .map_err(|error| Error::io(error).at(name))?;
            self.external.insert(owner, memory);
        }
        Ok(())
    }

    /// Unmaps a virtual tensor, if it is mapped.
    ///
    /// # Errors
    /// An ordinary tensor.
    pub fn deactivate(&mut self, tensor: TensorId) -> Result<()> {
        let owner = self.virtual_root(tensor)?.owner;
        self.external.remove(owner);
        Ok(())
    }
}
