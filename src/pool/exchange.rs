//! Pools that take turns in one arena.

use super::allocate::{Storage, check_fit};
use super::error::ensure;
use super::plan::PoolPlan;
use super::table::Table;
use super::{ErrorKind, Pool, Result};
use crate::arena::Memory;

impl Storage<'_> {
    /// Readies the arenas for their stays to move: all that are not anchored, or all of the
    /// `abandoned` memory. Afterwards no transfer or lease holds those bytes.
    #[cfg_attr(not(feature = "swap"), expect(unused_variables))]
    pub fn make_way(
        &mut self,
        table: &Table,
        plan: &PoolPlan,
        abandoned: Option<u8>,
    ) -> Result<()> {
        #[cfg(feature = "swap")]
        if let Some(swapper) = &self.swapper {
            ensure(!swapper.owes_a_ticket(), ErrorKind::Transferring)?;
        }
        if let Some(order) = self.clock.now {
            return Err(ErrorKind::MidIteration(order).into());
        }
        #[cfg(feature = "swap")]
        if let Some(swapper) = &mut self.swapper {
            swapper.make_way(table, plan, abandoned)?;
        }
        Ok(())
    }
}

impl<'m> Pool<'m> {
    /// Swaps the arena of one memory for `arena`, between iterations, so that separate pools can
    /// take turns in the same bytes. It allocates nothing and clears nothing. A pool that is left
    /// with `None` keeps its other memories and its store, and begins no order until it has an
    /// arena again.
    ///
    /// The memory may hold short-term roots and roots that swap. Put other long-term roots in
    /// [another](super::Request::memory).
    ///
    /// ```
    /// use tenpool::planners::Auto;
    /// use tenpool::pool::{Pool, Request};
    /// use tenpool::tensor::ElementType::F32;
    ///
    /// let (mut models, mut working) = (Vec::new(), None);
    /// for length in [100, 400] {
    ///     let mut pool = Pool::new();
    ///     let x = pool.request(Request::new("x", &[length], F32).orders([0]))?;
    ///     pool.finalize(&Auto, 0..=0)?;
    ///     pool.allocate()?;
    ///     working = None; // keep only the last arena, which is the largest
    ///     pool.exchange_arena(0, &mut working)?;
    ///     models.push((pool, x));
    /// }
    /// for (pool, x) in &mut models {
    ///     pool.exchange_arena(0, &mut working)?;
    ///     pool.begin(0)?;
    ///     pool.write(*x)?.fill(1.0f32);
    ///     pool.rewind();
    ///     pool.exchange_arena(0, &mut working)?;
    /// }
    /// # Ok::<(), tenpool::pool::Error>(())
    /// ```
    ///
    /// # Errors
    /// A pool that is not allocated; an iteration in progress, a ticket's transfer that has not
    /// ended or a failed store; a memory that is not addressable or that holds a long-term root;
    /// an arena that [`allocate_with`](Self::allocate_with) would refuse; or a borrowed arena for
    /// a pool that swaps in the background.
    pub fn exchange_arena(&mut self, memory: u8, arena: &mut Option<Memory<'m>>) -> Result<()> {
        let (Some(plan), Some(storage)) = (&self.plan, &mut self.storage) else {
            return Err(ErrorKind::NotAllocated.into());
        };
        let unknown = ErrorKind::Invalid("the plan has no such memory");
        let needed = plan.arenas.get(usize::from(memory)).ok_or(unknown)?;
        ensure(self.setup.is_addressable(memory), ErrorKind::NotAddressable)?;
        if let Some(root) = plan.settlers[usize::from(memory)] {
            let lost = "it is long-term and does not swap, so its arena cannot be exchanged";
            let owner = self.table.roots[root as usize].owner;
            return Err(ErrorKind::Invalid(lost).at(self.table.name(owner)));
        }
        if let Some(arena) = arena {
            ensure(arena.is_writable(), ErrorKind::ReadOnly)?;
            check_fit(arena, needed.bytes, needed.alignment)?;
            // A leaked pool would end the borrow without ending its thread.
            #[cfg(feature = "swap")]
            ensure(
                !arena.is_borrowed() || !storage.swapper.as_ref().is_some_and(|s| s.has_thread()),
                ErrorKind::Invalid("a pool that swaps in the background cannot borrow an arena"),
            )?;
        }
        storage.make_way(&self.table, plan, Some(memory))?;
        storage.clock.lose_handed(&self.table, plan, memory);
        storage.arenas.exchange(memory, arena);
        Ok(())
    }
}
