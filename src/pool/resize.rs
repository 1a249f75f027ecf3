//! New shapes for the tensors of an allocated pool.

use alloc::vec::Vec;

use super::error::ensure;
use super::plan::PoolPlan;
use super::request::Shape;
use super::table::{Key, Table};
use super::{ErrorKind, Pool, Result, TensorId};

/// A shape for one tensor, to give to [`Pool::resize`]. Up to four axes take no heap allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Size {
    pub(super) tensor: TensorId,
    pub(super) shape: Shape,
    offset: Option<u64>,
}

impl Size {
    /// `shape` has as many axes as the tensor, and any of them may be zero.
    #[inline]
    pub fn new(tensor: TensorId, shape: &[u64]) -> Self {
        Self {
            tensor,
            shape: Shape::from_slice(shape),
            offset: None,
        }
    }

    /// Also moves a view, with its sub-tensors, to this [offset](super::TensorInfo::offset) in
    /// its root.
    #[inline]
    pub fn at(mut self, offset: u64) -> Self {
        self.offset = Some(offset);
        self
    }
}

/// What an allocated pool needs in order to change sizes without the heap.
#[derive(Default)]
pub(super) struct Resizer {
    /// Each tensor as it was requested.
    declared: Vec<(Key, Shape, u64)>,
    /// The most elements, by root.
    maxima: Vec<u64>,
    /// The tensors that lie in another, parents first.
    aliases: Vec<Key>,
    /// For each tensor that the call in progress has changed: its former shape, its former
    /// position, and its place among the call's sizes.
    journal: Vec<u64>,
    journal_room: usize,
}

/// Whether each element that both shapes have lies at the same place under both.
fn keeps_elements(old: &[u64], new: &[u64]) -> bool {
    let axes = old.iter().zip(new);
    let changed = axes.clone().rposition(|(old, new)| old != new).unwrap_or(0);
    axes.clone().any(|(old, new)| *old.min(new) == 0)
        || axes.take(changed).all(|(old, new)| *old.min(new) == 1)
}

impl Table {
    /// Whether a tensor may have `size`, if its root has room for `maximum` elements. Returns the
    /// bytes that a root would then have.
    pub fn check_size(&self, key: Key, size: &Size, maximum: u64) -> Result<u64, ErrorKind> {
        let (tensor, root) = (&self.tensors[key], self.root(key));
        ensure(
            size.shape.len() == tensor.shape.len(),
            ErrorKind::Invalid("a new shape needs as many axes as the requested one"),
        )?;
        ensure(
            size.offset.is_none() || root.owner != key && tensor.window.is_none(),
            ErrorKind::Invalid("only a view can be given an offset"),
        )?;
        if root.owner != key {
            return self.extent_of(key, &size.shape).map(|_| 0);
        }
        let (elements, bytes) = root.measure(&size.shape)?;
        if elements > maximum {
            return Err(ErrorKind::AboveMaximum { elements, maximum });
        }
        // Stored scales follow the elements, so their size and place depend on the shape.
        ensure(
            !root.has_scales() || size.shape.last() == tensor.shape.last(),
            ErrorKind::Invalid("the axis that has stored scales cannot change"),
        )?;
        Ok(bytes)
    }

    /// Sets a shape that has passed [`check_size`](Self::check_size) or that the tensor had before.
    fn reshape(&mut self, key: Key, shape: &[u64], position: u64) {
        let extent = self.extent_of(key, shape).unwrap_or(u64::MAX);
        let tensor = &mut self.tensors[key];
        tensor
            .shape
            .iter_mut()
            .zip(shape)
            .for_each(|(own, new)| *own = *new);
        (tensor.extent, tensor.position) = (extent, position);
        let root = &mut self.roots[tensor.root as usize];
        if root.owner == key {
            (root.elements, root.bytes) = root.measure(shape).unwrap_or_default();
        }
    }
}

impl Resizer {
    pub fn new(table: &Table) -> Self {
        let mut resizer = Self {
            maxima: table.roots.iter().map(|root| root.elements).collect(),
            ..Self::default()
        };
        for &key in &table.sequence {
            if table.tensors.contains_key(key) {
                resizer.admit(table, key);
            }
        }
        resizer
    }

    pub fn admit(&mut self, table: &Table, key: Key) {
        let tensor = &table.tensors[key];
        self.declared
            .push((key, tensor.shape.clone(), tensor.position));
        self.aliases
            .extend((table.root(key).owner != key).then_some(key));
        self.journal_room += tensor.shape.len() + 2;
        self.journal.reserve(self.journal_room);
    }

    /// Gives every tensor its requested shape again.
    pub fn restore(&self, table: &mut Table) {
        for (key, shape, position) in &self.declared {
            table.reshape(*key, shape, *position);
        }
        // One that was made at other sizes may not fit these, which the next finalize reports.
        table.resized |= self.refit(table).is_err();
    }

    /// Has every alias follow its parent, and reports the first that does not fit.
    fn refit(&self, table: &mut Table) -> Result<(), (ErrorKind, Key)> {
        let mut result = Ok(());
        for &key in &self.aliases {
            if let (Err(kind), Ok(())) = (table.refit(key), &result) {
                result = Err((kind, key));
            }
        }
        result
    }

    /// Applies one size. Returns whether other tensors must now be placed again.
    fn apply(
        &mut self,
        table: &mut Table,
        plan: &PoolPlan,
        (key, index, size): (Key, usize, &Size),
    ) -> Result<bool, ErrorKind> {
        let tensor = &table.tensors[key];
        if size.offset.is_none() && tensor.shape.iter().eq(&size.shape) {
            return Ok(false);
        }
        let (root, number) = (&table.roots[tensor.root as usize], tensor.root as usize);
        let bytes = table.check_size(key, size, self.maxima[number])?;
        let owns = root.owner == key;
        if owns && (root.attached || root.lifespan.is_long_term()) {
            ensure(!root.attached, ErrorKind::ReadOnly)?;
            ensure(
                !root.has_scales() && !root.initializer.is_random(),
                ErrorKind::Invalid(
                    "a long-term tensor with stored scales or a random initializer keeps its shape",
                ),
            )?;
            ensure(
                keeps_elements(&tensor.shape, &size.shape),
                ErrorKind::Invalid(
                    "a long-term tensor's elements would move; resize a sub-tensor of it instead",
                ),
            )?;
        }
        let moves_others = owns && bytes != root.bytes && plan.homes[number].follows_size;
        for &length in &tensor.shape {
            self.journal.push(length);
        }
        self.journal.extend([tensor.position, index as u64]);
        let position = size.offset.map(|offset| root.origin.wrapping_add(offset));
        table.reshape(key, &size.shape, position.unwrap_or(tensor.position));
        Ok(moves_others)
    }

    fn apply_all(&mut self, table: &mut Table, plan: &PoolPlan, sizes: &[Size]) -> Result<bool> {
        let mut moves = false;
        for (index, size) in sizes.iter().enumerate() {
            let key = table.key(size.tensor)?;
            let applied = self.apply(table, plan, (key, index, size));
            moves |= applied.map_err(|kind| kind.at(table.name(key)))?;
        }
        let refitted = self.refit(table);
        refitted.map_err(|(kind, key)| kind.at(table.name(key)))?;
        Ok(moves)
    }

    /// The roots whose values the applied sizes have made meaningless.
    fn scrambled<'a>(&'a self, table: &'a Table, sizes: &'a [Size]) -> impl Iterator<Item = u32> {
        let mut journal = &self.journal[..];
        let changes = core::iter::from_fn(move || {
            let [rest @ .., _, index] = journal else {
                return None;
            };
            let (size, before) = (&sizes[*index as usize], rest);
            let (rest, before) = before.split_at(before.len() - size.shape.len());
            journal = rest;
            Some((size, before))
        });
        changes.filter_map(|(size, before)| {
            let key = table.key(size.tensor).ok()?;
            let root = table.root(key);
            let is_kept = !root.has_scales() && keeps_elements(before, &size.shape);
            (root.owner == key && !is_kept).then_some(table.tensors[key].root)
        })
    }

    fn undo(&mut self, table: &mut Table, sizes: &[Size]) {
        while let [before @ .., position, index] = &self.journal[..] {
            let size = &sizes[*index as usize];
            let start = before.len() - size.shape.len();
            if let Ok(key) = table.key(size.tensor) {
                table.reshape(key, &before[start..], *position);
            }
            self.journal.truncate(start);
        }
        // This only brings the sub-tensors back to where they were.
        let _ = self.refit(table);
    }
}

impl Pool<'_> {
    /// Makes the requested shapes maxima, below which the allocated pool can be
    /// [resized](Self::resize). This is an edit.
    ///
    /// Each list in `typical` is a set of sizes that the host expects, such as those of one batch
    /// and length; a tensor that it leaves out has its maximum. The next
    /// [`finalize`](Self::finalize) plans the maxima as usual, and keeps a
    /// [stacking](crate::planners::Stacking) that is also tight at those sizes and around them.
    ///
    /// # Errors
    /// A size that `resize` would refuse for that tensor alone, or an allocated pool.
    pub fn make_resizable(&mut self, typical: &[Vec<Size>]) -> Result<()> {
        for sizes in typical {
            self.root_bytes_at(sizes)?;
        }
        self.edit(|_| Ok(()))?;
        self.setup.typical = Some(typical.to_vec());
        Ok(())
    }

    /// The bytes of each root at `sizes`, in a pool that is at its maxima.
    pub(super) fn root_bytes_at(&self, sizes: &[Size]) -> Result<Vec<u64>> {
        ensure(self.storage.is_none(), ErrorKind::Allocated)?;
        let table = &self.table;
        let mut by_root: Vec<u64> = table.roots.iter().map(|root| root.bytes).collect();
        for size in sizes {
            let key = table.key(size.tensor)?;
            let bytes = table.check_size(key, size, table.root(key).elements);
            let bytes = bytes.map_err(|kind| kind.at(table.name(key)))?;
            if table.root(key).owner == key {
                by_root[table.tensors[key].root as usize] = bytes;
            }
        }
        Ok(by_root)
    }

    /// Gives tensors new shapes, all or none. It plans nothing, allocates nothing and touches no
    /// tensor's bytes. A root may have any shape with at most the elements that it was requested
    /// with, and every alias must fit afterwards.
    ///
    /// - Short-term roots are packed again from the bottom of the arena, so their sizes change
    ///   only between iterations: after [`allocate`](Self::allocate) or [`rewind`](Self::rewind).
    /// - A long-term root keeps its address and contents, and can grow or shrink at any time. The
    ///   pages of rows that it has never used take no physical memory, unless the arena is lent.
    /// - Views, sub-tensors and placeholders change at any time too.
    ///
    /// [`deallocate`](Self::deallocate) brings back the requested shapes.
    ///
    /// ```
    /// use tenpool::planners::Auto;
    /// use tenpool::pool::{Lifespan, Pool, Request, Size};
    /// use tenpool::tensor::ElementType::F32;
    ///
    /// let mut pool = Pool::new();
    /// let x = pool.request(Request::new("x", &[512, 8], F32).orders([0]))?;
    /// let cache = Request::new("cache", &[4096, 8], F32).orders([0]);
    /// let cache = pool.request(cache.lifespan(Lifespan::MAX))?;
    /// pool.make_resizable(&[vec![Size::new(x, &[1, 8])]])?;
    /// pool.finalize(&Auto, 0..=0)?;
    /// pool.allocate()?;
    ///
    /// let mut rows = 0;
    /// for tokens in [300, 1, 1] {
    ///     pool.rewind();
    ///     pool.resize(&[Size::new(x, &[tokens, 8]), Size::new(cache, &[rows + tokens, 8])])?;
    ///     let ([_x, cache], _) = pool.lend(0, [x, cache])?;
    ///     cache.into_slice()?[8 * rows as usize..].fill(tokens as f32);
    ///     rows += tokens;
    /// }
    /// assert_eq!(pool.read::<f32>(cache)?[8 * 299..8 * 300], [300.0; 8]);
    /// assert!(pool.resize(&[Size::new(cache, &[4097, 8])]).is_err());
    /// # Ok::<(), tenpool::pool::Error>(())
    /// ```
    ///
    /// No loan outlasts the call, since it needs the pool for itself:
    ///
    /// ```compile_fail,E0502
    /// # fn f(pool: &mut tenpool::pool::Pool, x: tenpool::pool::TensorId) {
    /// let loan = pool.read::<f32>(x).unwrap();
    /// pool.resize(&[tenpool::pool::Size::new(x, &[1])]).unwrap();
    /// println!("{loan:?}");
    /// # }
    /// ```
    ///
    /// # Errors
    /// A pool that is not allocated or not [resizable](Self::make_resizable); a size above its
    /// maximum; another number of axes; an alias that would not fit; an attached root; or a
    /// long-term root whose elements would move. If a short-term root changes its size: an
    /// iteration in progress, a ticket's transfer that has not ended, or a failed store.
    pub fn resize(&mut self, sizes: &[Size]) -> Result<()> {
        let storage = self.storage.as_mut().ok_or(ErrorKind::NotAllocated)?;
        let rigid = ErrorKind::Invalid("the pool was not made resizable before it was finalized");
        let mut resizer = storage.resizer.take().ok_or(rigid)?;
        let result = self.resize_with(&mut resizer, sizes);
        if result.is_err() {
            resizer.undo(&mut self.table, sizes);
        }
        resizer.journal.clear();
        if let Some(storage) = &mut self.storage {
            storage.resizer = Some(resizer);
        }
        result
    }

    fn resize_with(&mut self, resizer: &mut Resizer, sizes: &[Size]) -> Result<()> {
        let (Some(plan), Some(storage)) = (&mut self.plan, &mut self.storage) else {
            return Err(ErrorKind::NotAllocated.into());
        };
        if resizer.apply_all(&mut self.table, plan, sizes)? {
            storage.make_way(&self.table, plan, None)?;
            plan.restack(&self.table);
        }
        if !plan.handed.is_empty() {
            for handed in resizer
                .scrambled(&self.table, sizes)
                .filter_map(|root| plan.homes[root as usize].handed)
            {
                let scene = (&self.table, &*plan, &storage.arenas);
                storage
                    .clock
                    .start_anew(scene, storage.start, handed as usize);
            }
        }
        Ok(())
    }
}
