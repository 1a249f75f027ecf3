//! C's arguments as Rust values.

use crate::status::{Result, Status, guard};
use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

pub fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| Status::NullPointer.because(format_args!("`{name}` is null")))
}

/// As [`guard`], for a call with one result. With nowhere to put it, `body` does not run.
pub fn produce<T>(out: Option<&mut MaybeUninit<T>>, body: impl FnOnce() -> Result<T>) -> Status {
    guard(|| {
        let out = required(out, "result")?;
        out.write(body()?);
        Ok(())
    })
}

/// A capacity or a time without a limit.
pub const TENPOOL_UNLIMITED: u64 = u64::MAX;

/// `TENPOOL_UNLIMITED` as `None`.
pub fn limit(value: u64) -> Option<u64> {
    (value != TENPOOL_UNLIMITED).then_some(value)
}

fn checked<T>(start: *mut T, count: usize, name: &str) -> Result<NonNull<[T]>> {
    let start = match count {
        0 => NonNull::dangling(),
        _ => required(NonNull::new(start), name)?,
    };
    if !start.is_aligned() || count > isize::MAX as usize / size_of::<T>() {
        return Err(Status::InvalidArgument.because(format_args!(
            "`{name}` is misaligned, or longer than any array can be"
        )));
    }
    Ok(NonNull::slice_from_raw_parts(start, count))
}

/// # Safety
/// Unless it is null, `start` leads to `count` elements that stay unchanged for `'a`.
pub unsafe fn array<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    let slice = checked(start.cast_mut(), count, name)?;
    // SAFETY: alignment and length were checked, and the caller vouches for the elements.
    Ok(unsafe { slice.as_ref() })
}

/// # Safety
/// Unless it is null, `start` leads to `count` elements that nothing else uses for `'a`.
pub unsafe fn array_mut<'a, T>(start: *mut T, count: usize, name: &str) -> Result<&'a mut [T]> {
    let mut slice = checked(start, count, name)?;
    // SAFETY: alignment and length were checked, and the caller vouches for the elements.
    Ok(unsafe { slice.as_mut() })
}

/// # Safety
/// Unless it is null, `start` leads to `bytes` writable bytes that last while they are used.
pub unsafe fn lent(start: *mut c_void, bytes: usize, name: &str) -> Result<&'static mut [u8]> {
    // SAFETY: the caller vouches for the bytes.
    unsafe { array_mut(start.cast(), bytes, name) }
}

/// # Safety
/// Unless it is null, `name` is a C string that stays unchanged for `'a`.
pub unsafe fn name<'a>(name: *const c_char) -> Result<&'a str> {
    let start = required(NonNull::new(name.cast_mut()), "name")?;
    // SAFETY: it is not null, and the caller vouches for the rest.
    let text = unsafe { CStr::from_ptr(start.as_ptr()) }.to_str();
    text.map_err(|_| Status::InvalidArgument.because("`name` is not UTF-8"))
}
