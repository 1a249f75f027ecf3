//! Integers from a custom operator's options, which are a FlexBuffer map.

const INT: u8 = 1;
const UINT: u8 = 2;
const MAP: u8 = 9;
const VECTOR: u8 = 10;
/// No kernel that is known has as many options.
const MAX_KEYS: usize = 64;

pub struct Map<'a> {
    bytes: &'a [u8],
    /// Where the values start. Their count lies before them, and their types after.
    at: usize,
    width: usize,
    count: usize,
}

fn unsigned(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    let mut wide = [0; 8];
    (wide.get_mut(..width)?).copy_from_slice(bytes.get(at..at.checked_add(width)?)?);
    u64::from_le_bytes(wide).try_into().ok()
}

/// Offsets count backwards.
fn follow(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    at.checked_sub(unsigned(bytes, at, width)?)
}

impl<'a> Map<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let (rest, &[kind, root_width]) = bytes.split_last_chunk()?;
        let at = follow(
            bytes,
            rest.len().checked_sub(root_width.into())?,
            root_width.into(),
        )?;
        let width = 1 << (kind & 3);
        let count = unsigned(bytes, at.checked_sub(width)?, width)?;
        (matches!(kind >> 2, MAP | VECTOR) && count <= MAX_KEYS).then_some(Self {
            bytes,
            at,
            width,
            count,
        })
    }

    /// The signal kernels take their options by position, in the order of the keys.
    pub fn nth(&self, index: usize) -> Option<u64> {
        let kind = self.bytes.get(self.at + self.count * self.width + index)? >> 2;
        let value = unsigned(self.bytes, self.at + index * self.width, self.width)? as u64;
        let is_natural = kind == UINT || (kind == INT && value >> (8 * self.width - 1) == 0);
        (index < self.count && is_natural && value <= i32::MAX as u64).then_some(value)
    }

    pub fn get(&self, key: &str) -> Option<u64> {
        let keys = follow(self.bytes, self.at.checked_sub(3 * self.width)?, self.width)?;
        let width =
            unsigned(self.bytes, self.at - 2 * self.width, self.width).filter(|&n| n <= 8)?;
        let is_key = |&index: &usize| {
            let text = follow(self.bytes, keys + index * width, width);
            let rest = text.and_then(|at| self.bytes[at..].strip_prefix(key.as_bytes()));
            rest.is_some_and(|rest| rest.first() == Some(&0))
        };
        self.nth((0..self.count).find(is_key)?)
    }
}
