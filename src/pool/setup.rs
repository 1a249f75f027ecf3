//! What the host says about its memories and its schedule, as opposed to its tensors.

use alloc::vec::Vec;

use super::error::ensure;
use super::{ErrorKind, Order, Pool, Result, Size};
use crate::planners::{Problem, StepGraph};

#[derive(Default)]
pub(super) struct Setup {
    capacities: Vec<(u8, u64)>,
    unaddressable: Vec<u8>,
    /// The first order of each graph, ascending.
    pub graphs: Vec<Order>,
    pub steps: Option<StepGraph>,
    /// `Some` in a resizable pool.
    pub typical: Option<Vec<Vec<Size>>>,
}

impl Setup {
    pub fn capacity(&self, memory: u8) -> Option<u64> {
        let mut capacities = self.capacities.iter();
        Some(capacities.find(|(own, _)| *own == memory)?.1)
    }

    pub fn is_addressable(&self, memory: u8) -> bool {
        !self.unaddressable.contains(&memory)
    }

    /// The memories outlast a reset, as the swap settings do.
    pub fn forget_schedule(&mut self) {
        (self.graphs, self.steps, self.typical) = (Vec::new(), None, None);
    }
}

impl Pool<'_> {
    /// Limits the arena of one memory; `None` lifts the limit. This is an edit.
    ///
    /// # Errors
    /// If the pool is allocated.
    pub fn set_capacity(&mut self, memory: u8, bytes: Option<u64>) -> Result<()> {
        self.edit(|_| Ok(()))?;
        let capacities = &mut self.setup.capacities;
        capacities.retain(|(other, _)| *other != memory);
        capacities.extend(bytes.map(|bytes| (memory, bytes)));
        Ok(())
    }

    /// Says whether the host's processor can reach a memory. One that it cannot, such as a
    /// device's, is planned but never allocated, zeroed or read: borrow its tensors with
    /// [`lend_offsets`](Self::lend_offsets). They cannot have an initializer, be attached or swap.
    /// This is an edit.
    ///
    /// # Errors
    /// If the pool is allocated.
    pub fn set_addressable(&mut self, memory: u8, addressable: bool) -> Result<()> {
        self.edit(|_| Ok(()))?;
        let unaddressable = &mut self.setup.unaddressable;
        unaddressable.retain(|&other| other != memory);
        unaddressable.extend((!addressable).then_some(memory));
        Ok(())
    }

    /// Lets orders run concurrently, except where an edge of `steps` orders them. Step `n` is
    /// order `n`. Short-term roots then share bytes only if every use of one precedes every use of
    /// the other, and can be borrowed only at the orders that they list. This is an edit.
    ///
    /// # Errors
    /// An edge that does not lead to a later step, too many steps, or an allocated pool.
    pub fn set_steps(&mut self, steps: Option<StepGraph>) -> Result<()> {
        if let Some(steps) = &steps {
            let alone = Problem::builder([]).steps(steps.clone());
            alone.build().map_err(ErrorKind::Problem)?;
        }
        self.edit(|_| Ok(()))?;
        self.setup.steps = steps;
        Ok(())
    }

    /// Divides the orders into graphs that take turns in the arenas, each from one of `starts` up
    /// to the next. To run a graph, begin its first order; any graph may follow any. This is an
    /// edit.
    ///
    /// A short-term root with orders in several graphs is *handed on*. It keeps its value and its
    /// address for as long as the pool stays within the graphs from its first to its last, however
    /// often they run. Any other graph may use its bytes, and afterwards it cannot be read until
    /// it has been written again.
    ///
    /// ```
    /// use tenpool::planners::Auto;
    /// use tenpool::pool::{Pool, Request};
    /// use tenpool::tensor::ElementType::F32;
    ///
    /// let (resample, encode, decode) = (0, 10, 20);
    /// let mut pool = Pool::new();
    /// pool.set_graphs(&[resample, encode, decode])?;
    /// pool.request(Request::new("scratch", &[64], F32).orders([resample]))?;
    /// let encoded = pool.request(Request::new("encoded", &[64], F32).orders([encode, decode]))?;
    /// pool.finalize(&Auto, 0..=29)?;
    /// assert_eq!(pool.planned_bytes(), 256);
    /// pool.allocate()?;
    ///
    /// pool.begin(encode)?;
    /// pool.write(encoded)?.fill(1.0f32);
    /// for _token in 0..3 {
    ///     for order in decode..=29 {
    ///         pool.begin(order)?;
    ///         assert_eq!(pool.read::<f32>(encoded)?, [1.0; 64]);
    ///     }
    /// }
    /// pool.begin(resample)?;
    /// pool.begin(decode)?;
    /// assert!(pool.read::<f32>(encoded).is_err());
    /// # Ok::<(), tenpool::pool::Error>(())
    /// ```
    ///
    /// # Errors
    /// Starts that do not ascend, or an allocated pool.
    pub fn set_graphs(&mut self, starts: &[Order]) -> Result<()> {
        ensure(
            starts.is_sorted_by(|a, b| a < b),
            ErrorKind::Invalid("each graph must start after the one before it"),
        )?;
        self.edit(|_| Ok(()))?;
        self.setup.graphs = starts.to_vec();
        Ok(())
    }
}
