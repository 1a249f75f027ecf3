//! Hands a schedule to the pool.

use std::collections::{HashMap, hash_map};
use std::ops::RangeInclusive;

use super::output::{Entry, Place, Schedule, Storage, StorageKind};
use crate::planners::StepGraph;
use crate::pool::{ErrorKind, Lifespan, Order, Pool, Request, Result, TensorId};
use crate::tensor::ElementType::U8;

/// The tensors that [`Schedule::to_pool`] has requested, by place.
#[derive(Clone, Debug)]
pub struct Tensors {
    by_place: HashMap<(usize, u64, u64), TensorId>,
    last: Order,
}

fn key(place: &Place) -> (usize, u64, u64) {
    (place.storage.index(), place.offset, place.bytes)
}

impl Tensors {
    /// The window to [finalize](Pool::finalize). Entry `n` runs at order `n`.
    pub fn window(&self) -> RangeInclusive<Order> {
        0..=self.last
    }

    /// The tensor of a place that an entry or [`Schedule::place_of`] gives, or of the range of a
    /// concatenation's result that a part is copied to.
    ///
    /// # Errors
    /// [`ErrorKind::Unknown`] for any other place.
    pub fn get(&self, place: &Place) -> Result<TensorId> {
        let found = self.by_place.get(&key(place));
        Ok(*found.ok_or(ErrorKind::Unknown)?)
    }
}

/// The operands of an entry, and where a concatenation puts each part.
fn places(entry: &Entry) -> impl Iterator<Item = Place> {
    let mut joined = 0;
    let parts = entry.reads[..entry.parts_in_place.len()].iter();
    let targets = parts.map(move |part| {
        let mut target = entry.writes[0];
        (target.offset, target.bytes) = (target.offset + joined, part.bytes);
        joined += part.bytes;
        target
    });
    let operands = entry
        .reads
        .iter()
        .chain(&entry.writes)
        .chain(&entry.updates);
    operands.copied().chain(entry.scratch).chain(targets)
}

impl Schedule {
    /// A pool with a root of bytes for each storage, a view for each part of one, and this
    /// schedule's swapping and concurrency. It is not yet finalized, so that the host can add to it.
    ///
    /// [Fill](Pool::fill) the external values, and write or attach the streamed ones. Outputs can
    /// be read at the last order.
    ///
    /// ```
    /// use tenpool::planners::Auto;
    /// use tenpool::schedule::{Graph, Options, Step, ValueKind};
    ///
    /// let mut graph = Graph::new();
    /// let x = graph.value(4, ValueKind::External)?;
    /// let y = graph.value(4, ValueKind::Output)?;
    /// graph.step(Step::new(1.0).reads([x]).writes([y]))?;
    /// let schedule = graph.schedule(&Options::default())?;
    ///
    /// let (mut pool, tensors) = schedule.to_pool()?;
    /// pool.finalize(&Auto, tensors.window())?;
    /// pool.allocate()?;
    /// let tensor = |value| tensors.get(&schedule.place_of(value).unwrap());
    /// pool.fill(tensor(x)?, &b"pool"[..])?;
    /// for (order, entry) in (0..).zip(&schedule.entries) {
    ///     let ([output], rest) = pool.lend(order, [tensors.get(&entry.writes[0])?])?;
    ///     let input = rest.read::<u8>(tensors.get(&entry.reads[0])?)?;
    ///     output.into_bytes().copy_from_slice(&input.to_ascii_uppercase());
    /// }
    /// assert_eq!(pool.read::<u8>(tensor(y)?)?, b"POOL");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// A schedule that passes one of the pool's limits, or that swaps without the `swap` feature.
    pub fn to_pool<'m>(&self) -> Result<(Pool<'m>, Tensors)> {
        let count = Order::try_from(self.entries.len().max(1)).or(Err(ErrorKind::Overflow))?;
        let (mut pool, mut roots, mut by_place) = (Pool::new(), Vec::new(), HashMap::new());
        for (index, storage) in self.storages.iter().enumerate() {
            let root = pool.request(self.request(&format!("storage {index}"), storage))?;
            if storage.swaps() {
                self.let_swap(&mut pool, root, storage)?;
            }
            roots.push(root);
            by_place.insert((index, 0, storage.bytes), root);
        }
        let operands = self.entries.iter().flat_map(places);
        for place in operands.chain(self.final_places.iter().flatten().copied()) {
            let found @ (index, offset, bytes) = key(&place);
            if let hash_map::Entry::Vacant(vacant) = by_place.entry(found) {
                let name = format!("storage {index}, {bytes} bytes at {offset}");
                let root = *roots.get(index).ok_or(ErrorKind::Unknown)?;
                vacant.insert(pool.view(root, offset, Request::new(&name, &[bytes], U8))?);
            }
        }
        if let Some(waits) = &self.waits {
            let edges = waits.iter().map(|&(a, b)| (a as Order, b as Order));
            pool.set_steps(Some(StepGraph::new(count, edges)))?;
        }
        let last = count - 1;
        Ok((pool, Tensors { by_place, last }))
    }

    fn request<'n>(&self, name: &'n str, storage: &Storage) -> Request<'n> {
        let request = Request::new(name, &[storage.bytes], U8);
        // The orders beside its uses: an input is there from the start, and an output to the end.
        let (first, last) = (storage.live.start, storage.live.end.saturating_sub(1));
        let (lifespan, extra) = match storage.kind {
            StorageKind::External(_) => return request.lifespan(Lifespan::UNMANAGED),
            StorageKind::Temporary | StorageKind::Scratch => (Lifespan::ITERATION, vec![first]),
            StorageKind::Output => (Lifespan::ITERATION, vec![first, last]),
            StorageKind::State(_) if storage.swaps() => (Lifespan::MAX, Vec::new()),
            StorageKind::State(_) => (Lifespan::MAX, vec![first]),
            StorageKind::Streamed(_) if storage.swaps() => (Lifespan::INFERENCE, Vec::new()),
            StorageKind::Streamed(_) => (Lifespan::INFERENCE, vec![first]),
        };
        let orders = storage.uses.iter().chain(&extra);
        request
            .orders(orders.map(|&entry| entry as Order))
            .lifespan(lifespan)
            .alignment(self.alignment)
    }

    #[cfg(feature = "swap")]
    fn let_swap(&self, pool: &mut Pool, root: TensorId, storage: &Storage) -> Result<()> {
        use crate::pool::{Eviction, Swap};

        let look_ahead = u32::try_from(self.look_ahead).unwrap_or(u32::MAX);
        pool.set_swap(Some(Swap::new().look_ahead(look_ahead)))?;
        let uses = storage.uses.iter().map(|&entry| entry as Order);
        pool.set_eviction(root, Eviction::After(uses.collect()))
    }

    #[cfg(not(feature = "swap"))]
    fn let_swap(&self, _: &mut Pool, _: TensorId, _: &Storage) -> Result<()> {
        Err(ErrorKind::Invalid("a schedule that swaps needs the `swap` feature").into())
    }
}
