//! Blocks of bytes, addressed through raw pointers so that parts can be lent separately.

use alloc::alloc::{Layout, alloc_zeroed, dealloc};
use core::marker::PhantomData;
use core::ptr::NonNull;
use core::{fmt, slice};

use crate::tensor::{Element, ElementType};

/// What dead bytes are set to on request. Every floating-point type reads it as NaN.
pub(crate) const POISON: u8 = 0xff;

/// A range of some [`Memory`]. It proves nothing about who may use the bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a span is only an address; whoever turns it into a slice answers for the access.
unsafe impl Send for Span {}
// SAFETY: as above.
unsafe impl Sync for Span {}

impl Span {
    pub const EMPTY: Self = Self {
        start: NonNull::dangling(),
        len: 0,
    };

    fn of(bytes: NonNull<[u8]>) -> Self {
        Self {
            start: bytes.cast(),
            len: bytes.len(),
        }
    }

    pub fn len(self) -> u64 {
        self.len as u64
    }

    pub fn address(self) -> usize {
        self.start.addr().get()
    }

    /// One past the last address.
    pub fn end(self) -> usize {
        self.address() + self.len
    }

    /// The `len` bytes at `offset`, if they lie inside.
    pub fn part(self, offset: u64, len: u64) -> Option<Self> {
        if offset.checked_add(len)? > self.len() {
            return None;
        }
        Some(Self {
            start: NonNull::new(self.start.as_ptr().wrapping_add(offset as usize))?,
            len: len as usize,
        })
    }

    /// # Safety
    /// For `'a`, the memory must live and nobody may write these bytes.
    pub unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the span lies in initialised memory, and the caller vouches for the rest.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    /// # Safety
    /// The memory must be writable. For `'a`, it must live and nobody else may use these bytes.
    pub unsafe fn bytes_mut<'a>(self) -> &'a mut [u8] {
        // SAFETY: the span lies in initialised memory, and the caller vouches for the rest.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

enum Owner {
    Heap(Span, Layout),
    #[cfg(unix)]
    Pages(Span),
    /// Lent until the program ends.
    Static,
    Borrowed,
    #[cfg(feature = "swap")]
    Mapped {
        _map: memmap2::Mmap,
    },
}

/// Bytes for an arena or a placeholder: a host's slice, borrowed for `'m`, or a block of our own.
///
/// It converts from `&mut [T]`, and from `&[T]` for a placeholder that is only read.
pub struct Memory<'m> {
    span: Span,
    element: ElementType,
    writable: bool,
    owner: Owner,
    borrow: PhantomData<&'m mut [u8]>,
}

impl Memory<'static> {
    /// A block of zeros, or `None` if there is no room or `alignment` is not a power of two.
    /// Pages of a large block take no physical memory until they are touched.
    pub fn zeroed(bytes: u64, alignment: u64) -> Option<Self> {
        let alignment = usize::try_from(alignment).ok()?;
        let padded = usize::try_from(bytes).ok()?.checked_add(alignment)?;
        // The system allocator zeroes lazily only at small alignments, so we align by padding.
        let layout = Layout::array::<u8>(padded).ok()?;
        if !alignment.is_power_of_two() {
            return None;
        }
        // SAFETY: the layout is not empty, since the padding is at least one byte.
        let start = NonNull::new(unsafe { alloc_zeroed(layout) })?;
        let block = Span { start, len: padded };
        let padding = block.address().next_multiple_of(alignment) - block.address();
        let span = block.part(padding as u64, bytes)?;
        Some(Self::new(span, ElementType::U8, Owner::Heap(block, layout)))
    }

    /// Zeros straight from the system, if the block is large. An allocator may clear a block that
    /// it recycles, which gives all of it physical memory.
    #[cfg(unix)]
    pub(crate) fn fresh_pages(bytes: u64, alignment: u64) -> Option<Self> {
        const LEAST_BYTES: u64 = 64 << 10;
        let len = bytes
            .checked_add(alignment)
            .filter(|_| bytes >= LEAST_BYTES)?;
        let len = usize::try_from(isize::try_from(len).ok()?).ok()?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANON;
        // SAFETY: a new anonymous mapping at an address of the system's choice disturbs nothing.
        let start = unsafe { libc::mmap(core::ptr::null_mut(), len, access, kind, -1, 0) };
        let start = NonNull::new(start)
            .filter(|_| start != libc::MAP_FAILED)?
            .cast();
        let block = Span { start, len };
        let padding = block.address().next_multiple_of(alignment as usize) - block.address();
        let span = block.part(padding as u64, bytes)?;
        Some(Self::new(span, ElementType::U8, Owner::Pages(block)))
    }

    #[cfg(not(unix))]
    pub(crate) fn fresh_pages(_: u64, _: u64) -> Option<Self> {
        None
    }

    /// Memory that the host gives up for good. Unlike a shorter loan, it lets a swapping pool
    /// transfer tensors in the background.
    pub fn from_static<T: Element>(slice: &'static mut [T]) -> Self {
        let mut memory = Self::from(slice);
        memory.owner = Owner::Static;
        memory
    }

    #[cfg(feature = "swap")]
    pub(crate) fn mapped(map: memmap2::Mmap) -> Self {
        let span = Span::of(NonNull::from(&map[..]));
        Self::new(span, ElementType::U8, Owner::Mapped { _map: map }).read_only()
    }
}

impl Memory<'_> {
    fn new(span: Span, element: ElementType, owner: Owner) -> Self {
        Self {
            span,
            element,
            writable: true,
            owner,
            borrow: PhantomData,
        }
    }

    pub(crate) fn read_only(mut self) -> Self {
        self.writable = false;
        self
    }

    pub(crate) fn span(&self) -> Span {
        self.span
    }

    pub(crate) fn element(&self) -> ElementType {
        self.element
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.writable
    }

    /// Whether the bytes go back to the host when `'m` ends, even if this value is leaked.
    pub(crate) fn is_borrowed(&self) -> bool {
        matches!(self.owner, Owner::Borrowed)
    }

    #[cfg(feature = "exec")]
    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the bytes live as long as `self`, and writing them needs `&mut self`. A pool
        // that writes through spans owns its memory, and does not call this.
        unsafe { self.span.bytes() }
    }

    /// All the bytes, unless they are read-only.
    pub(crate) fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        // SAFETY: the bytes are writable, and borrowed exclusively through `self`.
        self.writable.then(|| unsafe { self.span.bytes_mut() })
    }
}

impl<'m, T: Element> From<&'m mut [T]> for Memory<'m> {
    fn from(slice: &'m mut [T]) -> Self {
        let bytes = NonNull::from(bytemuck::cast_slice_mut(slice));
        Self::new(Span::of(bytes), T::TYPE, Owner::Borrowed)
    }
}

impl<'m, T: Element> From<&'m [T]> for Memory<'m> {
    fn from(slice: &'m [T]) -> Self {
        let bytes = NonNull::from(bytemuck::cast_slice(slice));
        Self::new(Span::of(bytes), T::TYPE, Owner::Borrowed).read_only()
    }
}

impl Drop for Memory<'_> {
    fn drop(&mut self) {
        if let Owner::Heap(block, layout) = self.owner {
            // SAFETY: `zeroed` allocated this block with this layout, and nothing else frees it.
            unsafe { dealloc(block.start.as_ptr(), layout) }
        }
        #[cfg(unix)]
        if let Owner::Pages(block) = self.owner {
            // SAFETY: `fresh_pages` mapped exactly this block, and nothing else unmaps it.
            unsafe { libc::munmap(block.start.as_ptr().cast(), block.len) };
        }
    }
}

impl fmt::Debug for Memory<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory")
            .field("bytes", &self.span.len)
            .field("writable", &self.writable)
            .finish_non_exhaustive()
    }
}
