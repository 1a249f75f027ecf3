//! Borrowing tensors: several to write, and any of the rest to read.
//!
//! Writes need `&mut Pool`, and are checked by address against each other and against every read.
//! So no plan, alias or handle can give two loans the same byte unless both only read it.

use smallvec::SmallVec;

use super::allocate::Storage;
use super::clock::Handed;
use super::error::ensure;
use super::geometry::within;
use super::plan::{PoolPlan, Stay};
use super::table::Key;
use super::{
    Error, ErrorKind, Lifespan, Order, Pool, Result, TensorId, TensorInfo, TensorMut, TensorRef,
};
use crate::arena::Span;
use crate::tensor::Element;

/// Up to eight writes take no allocation.
type Writes<T> = SmallVec<[T; 8]>;

/// What a borrower is given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Bytes,
    Offset,
}

/// Reads the tensors that are not being written. It is `Sync`, so a kernel's threads can share it.
#[derive(Debug)]
pub struct Reader<'a> {
    pool: &'a Pool<'a>,
    /// Disjoint, not empty, and ascending.
    written: Writes<Span>,
}

impl<'a> Reader<'a> {
    /// Borrows a tensor for reading.
    ///
    /// # Errors
    /// As [`Pool::get`], or a tensor that overlaps one being written.
    pub fn get(&self, tensor: TensorId) -> Result<TensorRef<'a>> {
        let info = self.pool.info(tensor)?;
        let span = self.pool.locate(info.key, false)?;
        let next = self
            .written
            .partition_point(|written| written.end() <= span.address());
        if span.len() > 0
            && self
                .written
                .get(next)
                .is_some_and(|w| w.address() < span.end())
        {
            return Err(ErrorKind::Overlap.at(info.name()));
        }
        // SAFETY: the pool is borrowed for `'a`, and the only writes are those just ruled out.
        Ok(TensorRef::new(info, unsafe { span.bytes() }))
    }

    /// A tensor's elements.
    ///
    /// # Errors
    /// As [`get`](Self::get) and [`TensorRef::slice`].
    pub fn read<T: Element>(&self, tensor: TensorId) -> Result<&'a [T]> {
        self.get(tensor)?.slice()
    }

    /// Describes any tensor, as [`Pool::info`] does.
    ///
    /// # Errors
    /// A stale handle, or another pool's.
    pub fn info(&self, tensor: TensorId) -> Result<TensorInfo<'a>> {
        self.pool.info(tensor)
    }
}

impl Pool<'_> {
    /// The bytes of a tensor's root at the current order. No transfer is using them, and none can
    /// start while `self` is borrowed.
    fn locate_root(&self, key: Key, writes: bool) -> Result<Span, ErrorKind> {
        let index = self.table.tensors[key].root;
        let root = &self.table.roots[index as usize];
        ensure(!(writes && root.attached), ErrorKind::ReadOnly)?;
        if !root.lifespan.is_managed() {
            let Some(memory) = self.external.get(root.owner) else {
                return ensure(root.bytes == 0, ErrorKind::NoMemory).map(|()| Span::EMPTY);
            };
            ensure(!writes || memory.is_writable(), ErrorKind::ReadOnly)?;
            // A batch change may have outgrown the memory.
            let (needed, found) = (root.bytes, memory.span().len());
            return memory
                .span()
                .part(0, needed)
                .ok_or(ErrorKind::WrongSize { needed, found });
        }
        let (Some(plan), Some(storage)) = (&self.plan, &self.storage) else {
            return Err(ErrorKind::NotAllocated);
        };
        let stay = self.check_valid(plan, storage, index, storage.clock.now, writes)?;
        #[cfg(feature = "swap")]
        if let (Some(swapper), Some(slot)) = (&storage.swapper, plan.timetable.slot(index)) {
            return swapper.lend(slot).ok_or(ErrorKind::NotResident);
        }
        storage.arenas.span(root, stay).ok_or_else(|| {
            match self.setup.is_addressable(root.memory) {
                true => ErrorKind::NotAllocated,
                false => ErrorKind::NotAddressable,
            }
        })
    }

    /// A managed root's first stay, if the root is valid at `order`, or will be once that is begun.
    fn check_valid<'p>(
        &self,
        plan: &'p PoolPlan,
        storage: &Storage,
        index: u32,
        order: Option<Order>,
        writes: bool,
    ) -> Result<&'p Stay, ErrorKind> {
        let (root, home) = (
            &self.table.roots[index as usize],
            &plan.homes[index as usize],
        );
        let stay = plan.stays_of(index).first().ok_or(ErrorKind::NoMemory)?;
        let is_valid = match (home.handed, order) {
            (None, _) if !home.follows_size => true,
            (None, None) => false,
            (_, Some(order)) if !home.valid.contains(order) => false,
            // A step that is not planned to use it may run beside one that has its bytes.
            (None, Some(order)) => {
                self.setup.steps.is_none() || plan.uses(root).any(|used| used == order)
            }
            (Some(handed), _) => match storage.clock.handed[handed as usize] {
                Handed::Written => true,
                Handed::Unwritten => writes,
                Handed::Away => order.is_some() && (writes || storage.start.initializes(root)),
            },
        };
        ensure(is_valid, ErrorKind::NotValid(order)).map(|()| stay)
    }

    /// Names the tensor that cannot be lent, and says why where the kind leaves that open.
    #[cold]
    fn refuse(&self, key: Key, kind: ErrorKind) -> Error {
        let (root, index) = (self.table.root(key), self.table.tensors[key].root);
        let home = self.plan.as_ref().map(|plan| &plan.homes[index as usize]);
        let reason = match kind {
            ErrorKind::NoMemory if root.lifespan.contains(Lifespan::VIRTUAL) => {
                "it is virtual, and not activated"
            }
            ErrorKind::NoMemory if !root.lifespan.is_managed() => "it is unmanaged, and not filled",
            ErrorKind::NoMemory if root.lifespan.is_long_term() => {
                "it was requested with no order, and even a long-term tensor needs one"
            }
            ErrorKind::NoMemory => "it has no order in the planned window",
            ErrorKind::NotAddressable => "borrow its offset instead",
            ErrorKind::NotValid(_) if home.is_some_and(|home| home.handed.is_some()) => {
                "a value that is handed on lasts from its writing until a graph outside its range runs"
            }
            ErrorKind::NotValid(Some(order)) if home.is_some_and(|h| h.valid.contains(order)) => {
                "where steps run concurrently, it must list every order that uses it"
            }
            _ => return kind.at(self.table.name(key)),
        };
        kind.at(self.table.name(key)).because(reason)
    }

    fn locate(&self, key: Key, writes: bool) -> Result<Span> {
        let info = self.describe(key);
        let start = info.storage().bytes_of(info.offset());
        self.locate_root(key, writes)
            .and_then(|root| root.part(start, info.bytes()).ok_or(ErrorKind::Overrun))
            .map_err(|kind| self.refuse(key, kind))
    }

    /// Records that a tensor has been lent for writing.
    pub(super) fn note_write(&mut self, key: Key) {
        if let (Some(plan), Some(storage)) = (&self.plan, &mut self.storage)
            && let Some(handed) = plan.homes[self.table.tensors[key].root as usize].handed
        {
            storage.clock.handed[handed as usize] = Handed::Written;
        }
        #[cfg(feature = "swap")]
        self.mark_modified(key);
    }

    /// Lends `tensors` for writing at the current order.
    fn split(
        &mut self,
        tensors: &[TensorId],
    ) -> Result<(
        impl ExactSizeIterator<Item = TensorMut<'_>> + use<'_>,
        Reader<'_>,
    )> {
        let mut loans = Writes::new();
        for &tensor in tensors {
            let key = self.table.key(tensor)?;
            loans.push((key, self.locate(key, true)?));
        }
        let mut written: Writes<Span> = loans
            .iter()
            .map(|loan| loan.1)
            .filter(|span| span.len() > 0)
            .collect();
        written.sort_unstable_by_key(|span| span.address());
        if let Some(pair) = written
            .windows(2)
            .find(|pair| pair[1].address() < pair[0].end())
        {
            let culprit = loans
                .iter()
                .rfind(|(_, span)| span.len() > 0 && span.address() == pair[1].address());
            return Err(ErrorKind::Overlap.at(culprit.map_or("", |(key, _)| self.table.name(*key))));
        }
        for (key, _) in &loans {
            self.note_write(*key);
        }
        let table = &self.table;
        let loans = loans.into_iter().map(move |(key, span)| {
            // SAFETY: the span is writable and apart from the other writes. The pool stays
            // borrowed exclusively, and its one reader refuses these bytes.
            TensorMut::new(TensorInfo { table, key }, unsafe { span.bytes_mut() })
        });
        Ok((
            loans,
            Reader {
                pool: self,
                written,
            },
        ))
    }

    /// Makes `order` current, and lends `outputs` for writing together with a reader for the
    /// rest. For an operation in place, lend the one tensor as an output and read it there.
    ///
    /// It does what [`begin`](Self::begin) does, except for look-ahead. Up to eight outputs take
    /// no heap allocation.
    ///
    /// # Errors
    /// As [`begin`](Self::begin) and [`get_mut`](Self::get_mut), or outputs that overlap.
    pub fn lend<const N: usize>(
        &mut self,
        order: Order,
        outputs: [TensorId; N],
    ) -> Result<([TensorMut<'_>; N], Reader<'_>)> {
        let (mut loans, reader) = self.lend_many(order, &outputs)?;
        Ok((
            outputs.map(|_| loans.next().expect("one loan for each output")),
            reader,
        ))
    }

    /// [`lend`](Self::lend) for a number of outputs known only at run time.
    ///
    /// # Errors
    /// The same.
    pub fn lend_many(
        &mut self,
        order: Order,
        outputs: &[TensorId],
    ) -> Result<(
        impl ExactSizeIterator<Item = TensorMut<'_>> + use<'_>,
        Reader<'_>,
    )> {
        if self.current_order() != Some(order) {
            self.rehearse(order, outputs, &[], Access::Bytes)?;
        }
        self.advance(order, false)?;
        #[cfg(feature = "swap")]
        if let Some((swapper, scene)) = self.swapper() {
            swapper.demand(scene, order)?;
        }
        self.split(outputs)
    }

    /// Finds what would make a loan at `order` fail, since moving there cannot be undone.
    pub(super) fn rehearse(
        &self,
        order: Order,
        outputs: &[TensorId],
        inputs: &[TensorId],
        access: Access,
    ) -> Result<()> {
        let (Some(plan), Some(storage)) = (&self.plan, &self.storage) else {
            return Err(ErrorKind::NotAllocated.into());
        };
        ensure(plan.span.contains(order), ErrorKind::OutsideWindow(order))?;
        // Roots that are valid together are apart, so only tensors of one root can overlap.
        let range = |tensor: TensorId, writes: bool| {
            let info = self.info(tensor)?;
            let (root, index) = (info.storage(), self.table.tensors[info.key].root);
            let start = root.bytes_of(info.offset());
            let check = || {
                ensure(!(writes && root.attached), ErrorKind::ReadOnly)?;
                self.check_valid(plan, storage, index, Some(order), writes)?;
                #[cfg(feature = "swap")]
                ensure(plan.timetable.brings(index, order), ErrorKind::NotResident)?;
                within(start, info.bytes(), root.bytes)?;
                let reachable = access == Access::Offset || self.setup.is_addressable(root.memory);
                ensure(reachable, ErrorKind::NotAddressable)
            };
            if root.lifespan.is_managed() {
                check().map_err(|kind| self.refuse(info.key, kind))?;
            } else {
                self.locate(info.key, writes)?;
            }
            let range = (index, start, start + info.bytes(), info.key);
            Ok::<_, Error>((info.bytes() > 0).then_some(range))
        };
        let mut written = Writes::new();
        for &output in outputs {
            written.extend(range(output, true)?);
        }
        written.sort_unstable();
        let overlap = |key| Err(ErrorKind::Overlap.at(self.table.name(key)));
        let mut pairs = written.windows(2);
        if let Some(pair) = pairs.find(|pair| pair[0].0 == pair[1].0 && pair[1].1 < pair[0].2) {
            return overlap(pair[1].3);
        }
        for &input in inputs {
            if let Some((root, start, end, key)) = range(input, false)? {
                let next = written.partition_point(|other| (other.0, other.2) <= (root, start));
                if written
                    .get(next)
                    .is_some_and(|other| other.0 == root && other.1 < end)
                {
                    return overlap(key);
                }
            }
        }
        Ok(())
    }

    /// Borrows a tensor for reading, at the current order. Long-term and unmanaged tensors need
    /// no order, and any number of threads may read them.
    ///
    /// # Errors
    /// A bad handle; or a tensor that has no memory, is not valid now or is swapped out.
    pub fn get(&self, tensor: TensorId) -> Result<TensorRef<'_>> {
        let written = Writes::new();
        Reader {
            pool: self,
            written,
        }
        .get(tensor)
    }

    /// Borrows one tensor for writing, at the current order.
    ///
    /// # Errors
    /// As [`get`](Self::get), or a read-only tensor.
    pub fn get_mut(&mut self, tensor: TensorId) -> Result<TensorMut<'_>> {
        Ok(self
            .split(&[tensor])?
            .0
            .next()
            .expect("one loan for one tensor"))
    }

    /// A tensor's elements, at the current order.
    ///
    /// # Errors
    /// As [`get`](Self::get) and [`TensorRef::slice`].
    pub fn read<T: Element>(&self, tensor: TensorId) -> Result<&[T]> {
        self.get(tensor)?.slice()
    }

    /// A tensor's elements for writing, at the current order.
    ///
    /// # Errors
    /// As [`get_mut`](Self::get_mut) and [`TensorRef::slice`].
    pub fn write<T: Element>(&mut self, tensor: TensorId) -> Result<&mut [T]> {
        self.get_mut(tensor)?.into_slice()
    }
}
