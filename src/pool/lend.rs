//! Borrowing tensors: several to write, and any of the rest to read.
//!
//! Writes need `&mut Pool`, and are checked by address against each other and against every read.
//! So no plan, alias or handle can give two loans the same byte unless both only read it.

use smallvec::SmallVec;

use super::error::ensure;
use super::table::Key;
use super::{ErrorKind, Order, Pool, Result, TensorId, TensorInfo, TensorMut, TensorRef};
use crate::arena::Span;
use crate::tensor::Element;

/// Up to eight writes take no allocation.
type Writes<T> = SmallVec<[T; 8]>;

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
        let Some(stay) = plan.stays_of(index).first() else {
            return Err(ErrorKind::NoMemory);
        };
        let (now, valid) = (storage.clock.now, plan.homes[index as usize].valid);
        if !root.lifespan.is_long_term() && !now.is_some_and(|now| valid.contains(now)) {
            return Err(ErrorKind::NotValid(now));
        }
        #[cfg(feature = "swap")]
        if let (Some(swapper), Some(slot)) = (&storage.swapper, plan.timetable.slot(index)) {
            return swapper.lend(slot).ok_or(ErrorKind::NotResident);
        }
        Ok(storage.arenas.span(root, stay))
    }

    fn locate(&self, key: Key, writes: bool) -> Result<Span> {
        let info = self.describe(key);
        let start = info.storage().bytes_of(info.offset());
        self.locate_root(key, writes)
            .and_then(|root| root.part(start, info.bytes()).ok_or(ErrorKind::Overrun))
            .map_err(|kind| kind.at(info.name()))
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
        #[cfg(feature = "swap")]
        for (key, _) in &loans {
            self.mark_modified(*key);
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
            self.rehearse(order, outputs)?;
        }
        self.advance(order, false)?;
        #[cfg(feature = "swap")]
        if let Some((swapper, scene)) = self.swapper() {
            swapper.demand(scene, order)?;
        }
        self.split(outputs)
    }

    /// Finds what would make a loan at `order` fail, since moving there cannot be undone.
    fn rehearse(&self, order: Order, outputs: &[TensorId]) -> Result<()> {
        let plan = self.plan.as_ref().filter(|_| self.is_allocated());
        let plan = plan.ok_or(ErrorKind::NotAllocated)?;
        ensure(plan.span.contains(order), ErrorKind::OutsideWindow(order))?;
        let mut ranges = Writes::new();
        for &tensor in outputs {
            let info = self.info(tensor)?;
            let (root, index) = (info.storage(), self.table.tensors[info.key].root);
            let check = || {
                ensure(!root.attached, ErrorKind::ReadOnly)?;
                ensure(!plan.stays_of(index).is_empty(), ErrorKind::NoMemory)?;
                let valid = plan.homes[index as usize].valid.contains(order);
                ensure(valid, ErrorKind::NotValid(Some(order)))?;
                #[cfg(feature = "swap")]
                ensure(plan.timetable.brings(index, order), ErrorKind::NotResident)?;
                Ok::<_, ErrorKind>(())
            };
            if root.lifespan.is_managed() {
                check().map_err(|kind| kind.at(info.name()))?;
            } else {
                self.locate(info.key, true)?;
            }
            let start = root.bytes_of(info.offset());
            if info.bytes() > 0 {
                ranges.push((index, start, start + info.bytes(), info.key));
            }
        }
        ranges.sort_unstable();
        match ranges
            .windows(2)
            .find(|pair| pair[0].0 == pair[1].0 && pair[1].1 < pair[0].2)
        {
            Some(pair) => Err(ErrorKind::Overlap.at(self.table.name(pair[1].3))),
            None => Ok(()),
        }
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
