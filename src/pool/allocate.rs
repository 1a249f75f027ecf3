//! Giving a plan its memory, and placeholders theirs.

use alloc::vec::Vec;

use super::clock::Clock;
use super::error::ensure;
use super::plan::{PoolPlan, Stay};
use super::resize::Resizer;
use super::table::{Root, Table};
use super::{ErrorKind, Lifespan, Pool, Result, TensorId};
use crate::arena::{Memory, POISON, Span};
use crate::tensor::{ElementType, Initializer};

/// Arenas of our own start on a cache line.
const ARENA_ALIGNMENT: u64 = 64;

/// Options for [`Pool::allocate_with`].
#[derive(Debug, Default)]
#[must_use]
pub struct Allocation<'m> {
    lent: Vec<(u8, Memory<'m>)>,
    start: Start,
}

impl<'m> Allocation<'m> {
    /// Arenas of the pool's own, with initializers and without poison.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses the host's `bytes` as the arena of one memory. [`Pool::arenas`] gives the size and
    /// alignment needed. That much is zeroed, unless [`initialize`](Self::initialize) is off.
    pub fn arena(mut self, memory: u8, bytes: impl Into<Memory<'m>>) -> Self {
        self.lent.retain(|(other, _)| *other != memory);
        self.lent.push((memory, bytes.into()));
        self
    }

    /// Sets whether initializers run and lent arenas are zeroed. Without that, a long-term tensor
    /// starts with what the host put at its [placement](Pool::placements).
    pub fn initialize(mut self, initialize: bool) -> Self {
        self.start.skips_initializers = !initialize;
        self
    }

    /// Seeds the random initializers. The default is zero.
    pub fn seed(mut self, seed: u64) -> Self {
        self.start.seed = seed;
        self
    }

    /// Sets a short-term tensor's bytes to `0xff`, which floats read as NaN, when its validity
    /// begins and when it ends. A kernel that reads what nobody wrote then shows.
    pub fn poison(mut self, poison: bool) -> Self {
        self.start.poison = poison;
        self
    }
}

/// What a root holds before anyone writes it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Start {
    seed: u64,
    skips_initializers: bool,
    pub poison: bool,
}

impl Start {
    pub fn initializes(self, root: &Root) -> bool {
        root.initializer != Initializer::None && !self.skips_initializers
    }

    /// Each root has a random stream of its own, so its values depend on no plan or swap.
    pub fn apply(self, table: &Table, root: &Root, bytes: &mut [u8]) {
        if self.initializes(root) && !bytes.is_empty() {
            let owner = &table.tensors[root.owner];
            let seed = self.seed.rotate_left(32) ^ u64::from(owner.number);
            // `bytes` may be the root's whole capacity.
            let data = root
                .scales()
                .map_or(bytes.len(), |scales| scales.start as usize);
            let (data, scales) = bytes.split_at_mut(data);
            root.initializer
                .fill(data, root.element, &owner.shape, root.layout, seed);
            root.initializer
                .fill(scales, ElementType::F32, &[], root.layout, seed);
        } else if self.poison && !root.lifespan.is_long_term() {
            bytes.fill(POISON);
        }
    }
}

/// The bytes of each memory. There are none if it is not addressable, or its arena was given away.
pub(super) struct Arenas<'m> {
    memories: Vec<Option<Memory<'m>>>,
    /// How many arenas were given away.
    pub vacant: usize,
}

impl<'m> Arenas<'m> {
    /// A stay's bytes, which are writable. The verifier found them apart from those of every
    /// stay that shares an order with it.
    pub fn span(&self, root: &Root, stay: &Stay) -> Option<Span> {
        let arena = self.memories[usize::from(root.memory)].as_ref()?.span();
        // Only an empty root can lie outside, since it does not count towards the arena.
        Some(arena.part(stay.offset, stay.bytes).unwrap_or(Span::EMPTY))
    }

    pub fn are_borrowed(&self) -> bool {
        self.memories.iter().flatten().any(Memory::is_borrowed)
    }

    pub fn exchange(&mut self, memory: u8, other: &mut Option<Memory<'m>>) {
        self.vacant += usize::from(other.is_none());
        core::mem::swap(&mut self.memories[usize::from(memory)], other);
        self.vacant -= usize::from(other.is_none());
    }
}

/// All that exists only while a pool is allocated.
pub(super) struct Storage<'m> {
    /// First, so that its transfers end before the arenas are freed.
    #[cfg(feature = "swap")]
    pub swapper: Option<super::swap::Swapper>,
    pub arenas: Arenas<'m>,
    pub clock: Clock,
    pub start: Start,
    pub resizer: Option<Resizer>,
}

pub(super) fn check_fit(memory: &Memory, needed: u64, alignment: u64) -> Result<(), ErrorKind> {
    let found = memory.span().len();
    ensure(found >= needed, ErrorKind::WrongSize { needed, found })?;
    let aligned = (memory.span().address() as u64).is_multiple_of(alignment);
    ensure(aligned || needed == 0, ErrorKind::Misaligned(alignment))
}

pub(super) fn zeroed(bytes: u64, alignment: u64) -> Result<Memory<'static>, ErrorKind> {
    Memory::zeroed(bytes, alignment.max(ARENA_ALIGNMENT)).ok_or(ErrorKind::OutOfMemory(bytes))
}

impl<'m> Pool<'m> {
    /// Takes the host's arenas and allocates the rest.
    fn gather(&self, plan: &PoolPlan, lent: Vec<(u8, Memory<'m>)>) -> Result<Arenas<'m>> {
        let mut memories: Vec<_> = plan.arenas.iter().map(|_| None).collect();
        for (index, memory) in lent {
            let unknown = ErrorKind::Invalid("the plan has no such memory");
            let needed = plan.arenas.get(usize::from(index)).ok_or(unknown)?;
            ensure(self.setup.is_addressable(index), ErrorKind::NotAddressable)?;
            ensure(memory.is_writable(), ErrorKind::ReadOnly)?;
            check_fit(&memory, needed.bytes, needed.alignment)?;
            memories[usize::from(index)] = Some(memory);
        }
        for (index, (memory, needed)) in (0..=u8::MAX).zip(memories.iter_mut().zip(&plan.arenas)) {
            if memory.is_none() && self.setup.is_addressable(index) {
                let (bytes, alignment) = (needed.bytes, needed.alignment);
                let resizable = self.setup.typical.is_some();
                let pages = resizable.then(|| Memory::fresh_pages(bytes, alignment));
                *memory = Some(
                    pages
                        .flatten()
                        .map_or_else(|| zeroed(bytes, alignment), Ok)?,
                );
            }
        }
        Ok(Arenas {
            memories,
            vacant: 0,
        })
    }

    /// Allocates zeroed arenas for the current plan, and runs the initializers.
    ///
    /// # Errors
    /// No current plan, a pool that is already allocated, or too little memory.
    pub fn allocate(&mut self) -> Result<()> {
        self.allocate_with(Allocation::new())
    }

    /// [`allocate`](Self::allocate) with options.
    ///
    /// # Errors
    /// The same; a lent arena that is too small, misaligned or read-only; or a failed store.
    pub fn allocate_with(&mut self, Allocation { lent, start }: Allocation<'m>) -> Result<()> {
        ensure(self.storage.is_none(), ErrorKind::Allocated)?;
        let (table, plan) = (&self.table, self.current_plan()?);
        let from_host: Vec<_> = lent.iter().map(|lent| usize::from(lent.0)).collect();
        let mut arenas = self.gather(plan, lent)?;
        #[cfg(feature = "swap")]
        let swapper = self.swap.start(table, plan, &arenas, start)?;
        // The host's bytes are zeroed only now that all is well.
        for memory in from_host.into_iter().filter(|_| !start.skips_initializers) {
            let bytes = arenas.memories[memory].as_mut().and_then(Memory::bytes_mut);
            bytes.unwrap_or_default()[..plan.arenas[memory].bytes as usize].fill(0);
        }
        let mut births = Vec::new();
        for (number, stay) in plan.stays.iter().enumerate() {
            let (root, home) = (self.root_of(stay), &plan.homes[stay.root as usize]);
            let Some(span) = arenas.span(root, stay).filter(|_| !plan.swaps(stay.root)) else {
                continue;
            };
            if root.lifespan.is_long_term() {
                // SAFETY: nothing has been lent yet, and no transfer has started.
                let bytes = unsafe { span.bytes_mut() };
                // It is zero already, and writing would give its pages physical memory.
                if root.initializer != Initializer::Zeros {
                    start.apply(table, root, bytes);
                }
                #[cfg(feature = "swap")]
                self.swap.read_attached(table, root, bytes)?;
            } else if home.follows_size && (start.initializes(root) || start.poison) {
                births.push((number, stay.orders));
            }
        }
        self.storage = Some(Storage {
            #[cfg(feature = "swap")]
            swapper,
            arenas,
            clock: Clock::new(plan, births, start.poison),
            start,
            resizer: self.setup.typical.is_some().then(|| Resizer::new(table)),
        });
        Ok(())
    }

    /// Whether the pool is allocated.
    pub fn is_allocated(&self) -> bool {
        self.storage.is_some()
    }

    /// Frees the arenas and detaches all other memory. The plan stays, and can be allocated
    /// again. Transfers that have started finish first, and the others are cancelled.
    pub fn deallocate(&mut self) {
        self.free_arenas();
        self.external.clear();
    }

    fn free_arenas(&mut self) {
        let resizer = self.storage.take().and_then(|storage| storage.resizer);
        if let (Some(resizer), Some(plan)) = (resizer, &mut self.plan) {
            resizer.restore(&mut self.table);
            plan.restack(&self.table);
        }
    }

    /// Gives back all borrowed memory, so that the pool can outlive it. Placeholders that borrow
    /// are detached; if an arena is borrowed, the pool is deallocated. All else is kept.
    ///
    /// ```
    /// use tenpool::pool::{Pool, Request};
    /// use tenpool::tensor::ElementType::F32;
    ///
    /// let mut kept = Pool::new();
    /// let input = kept.request(Request::placeholder("input", &[2], F32))?;
    /// for step in 0..3 {
    ///     let batch = vec![step as f32; 2];
    ///     let mut pool = kept; // declared after what it borrows
    ///     pool.fill(input, &batch[..])?;
    ///     assert_eq!(pool.read::<f32>(input)?, batch);
    ///     kept = pool.into_static();
    /// }
    /// # Ok::<(), tenpool::pool::Error>(())
    /// ```
    pub fn into_static(mut self) -> Pool<'static> {
        if self
            .storage
            .as_ref()
            .is_some_and(|s| s.arenas.are_borrowed())
        {
            self.free_arenas();
        }
        self.external.retain(|_, memory| !memory.is_borrowed());
        // SAFETY: the types differ only in the life of borrowed memory, and none is left.
        unsafe { core::mem::transmute::<Pool<'m>, Pool<'static>>(self) }
    }

    /// Attaches the host's memory, uncopied, to the unmanaged root of `tensor` and so to all its
    /// aliases. An empty slice detaches. A `&[T]` makes the tensor read-only. Bytes suit any
    /// type, and any type suits a root of bytes.
    ///
    /// ```
    /// use tenpool::pool::{Pool, Request};
    /// use tenpool::tensor::ElementType::F32;
    ///
    /// let batch = [1.0f32, 2.0, 3.0, 4.0];
    /// let mut pool = Pool::new();
    /// let input = pool.request(Request::placeholder("input", &[2, 2], F32))?;
    /// let row = pool.view(input, 2, Request::new("row", &[2], F32))?;
    /// pool.fill(input, &batch[..])?;
    /// assert_eq!(pool.read::<f32>(row)?, [3.0, 4.0]);
    /// # Ok::<(), tenpool::pool::Error>(())
    /// ```
    ///
    /// # Errors
    /// A managed or virtual root, or memory that is too small, of another type or misaligned.
    pub fn fill(&mut self, tensor: TensorId, memory: impl Into<Memory<'m>>) -> Result<()> {
        let (info, memory) = (self.info(tensor)?, memory.into());
        let root = info.storage();
        let (owner, detaches) = (root.owner, memory.span().len() == 0);
        let check = || {
            let placeholder =
                !root.lifespan.is_managed() && !root.lifespan.contains(Lifespan::VIRTUAL);
            ensure(placeholder, ErrorKind::Unmanaged)?;
            if detaches {
                return Ok(());
            }
            let (expected, found) = (root.element, memory.element());
            let suits = found == expected.storage() || [found, expected].contains(&ElementType::U8);
            ensure(suits, ErrorKind::WrongType { expected, found })?;
            check_fit(&memory, root.bytes, root.alignment())
        };
        check().map_err(|kind| kind.at(info.name()))?;
        if detaches {
            self.external.remove(owner);
        } else {
            self.external.insert(owner, memory);
        }
        Ok(())
    }
}
