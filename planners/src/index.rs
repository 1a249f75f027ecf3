//! A type for each kind of index, and lists that take only their own kind.
//!
//! Steps and sections are coordinates, with arithmetic of their own, and stay numbers.

use alloc::{vec, vec::Vec};
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut, Index, IndexMut};

/// A position in a [`Table`]. The limits of a problem keep every position below 2^32.
pub(crate) trait Id: Copy {
    fn new(index: usize) -> Self;

    fn index(self) -> usize;
}

/// Defines types of index.
macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) struct $name(u32);

        impl $crate::index::Id for $name {
            #[inline]
            fn new(index: usize) -> Self {
                debug_assert!(u32::try_from(index).is_ok());
                Self(index as u32)
            }

            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}
pub(crate) use ids;

ids! {
    /// One of a problem's buffers.
    BufferId;
    /// One of a problem's memories.
    MemoryId;
    /// One of the buffers that are being placed together, and its block in their layout.
    BlockId;
}

/// A list with one entry for each `I`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Table<I, T>(Vec<T>, PhantomData<I>);

impl<I: Id, T> Table<I, T> {
    pub fn filled(entry: T, count: usize) -> Self
    where
        T: Clone,
    {
        vec![entry; count].into()
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = I> + Clone + use<I, T> {
        (0..self.0.len()).map(I::new)
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (I, &T)> + Clone {
        let entries = self.0.iter().enumerate();
        entries.map(|(index, entry)| (I::new(index), entry))
    }

    /// Appends an entry, and returns its index.
    pub fn add(&mut self, entry: T) -> I {
        self.0.push(entry);
        I::new(self.0.len() - 1)
    }

    /// The indices, sorted by `key` and then by themselves.
    pub fn order_by<K: Ord>(&self, key: impl Fn(I, &T) -> K) -> Vec<I> {
        let mut order: Vec<I> = self.ids().collect();
        order.sort_by_cached_key(|&id| key(id, &self[id]));
        order
    }

    pub fn into_vec(self) -> Vec<T> {
        self.0
    }
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<I, T> From<Vec<T>> for Table<I, T> {
    fn from(entries: Vec<T>) -> Self {
        Self(entries, PhantomData)
    }
}

impl<I, T> FromIterator<T> for Table<I, T> {
    fn from_iter<E: IntoIterator<Item = T>>(entries: E) -> Self {
        Vec::from_iter(entries).into()
    }
}

impl<I: Id, T> Index<I> for Table<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        &self.0[id.index()]
    }
}

impl<I: Id, T> IndexMut<I> for Table<I, T> {
    #[inline]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.0[id.index()]
    }
}

impl<I, T> Deref for Table<I, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<I, T> DerefMut for Table<I, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}
