//! Just enough of Python's pickle format (protocols 2 to 5) to read a memory snapshot.
//!
//! General readers copy a shared object at each use and recurse into nested ones, so stack frames
//! multiply and a few bytes can exhaust memory or the stack. Here a value is a small reference to
//! the file or to a table: sharing and cycles cost nothing, and nothing recurses. Nothing is ever
//! imported or called; objects of other kinds are read as [`Value::Other`].

use crate::formats::{FormatError, Place};

const MAX_NESTING: usize = 100;
/// The tables may take this much, and `TABLE_BYTES_PER_FILE_BYTE` more as the file grows.
const TABLE_BYTES: usize = 64 << 20;
const TABLE_BYTES_PER_FILE_BYTE: usize = 8;

/// The values that a dictionary keeps; its other entries are dropped.
pub(super) type Slots = [Value; 5];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Value {
    Integer { at: u32, len: u8, signed: bool },
    Text { at: u32, len: u16 },
    List(u32),
    Dict(u32),
    Other,
}

pub(super) struct Pickle<'a> {
    bytes: &'a [u8],
    lists: Vec<Vec<Value>>,
    dicts: Vec<Slots>,
}

impl<'a> Pickle<'a> {
    /// Returns the tables and the root. `slot_of` says where a dictionary keeps a key's value.
    pub(super) fn parse(
        bytes: &'a [u8],
        slot_of: fn(&[u8]) -> Option<usize>,
    ) -> Result<(Self, Value), FormatError> {
        if u32::try_from(bytes.len()).is_err() {
            return Err(FormatError::over_limit("4 GiB", "of snapshot"));
        }
        if !matches!(bytes, [0x80, 2..=5, ..]) {
            return Err(FormatError::malformed(
                "not a pickle of protocol 2 to 5; write it with torch.cuda.memory._dump_snapshot",
            ));
        }
        let mut machine = Machine {
            pickle: Pickle {
                bytes,
                lists: Vec::new(),
                dicts: Vec::new(),
            },
            slot_of,
            at: 2,
            stack: Vec::new(),
            marks: Vec::new(),
            memo: Vec::new(),
            room: Room(
                TABLE_BYTES.saturating_add(bytes.len().saturating_mul(TABLE_BYTES_PER_FILE_BYTE)),
            ),
        };
        loop {
            let place = Place::Byte(machine.at as u64);
            if let Some(root) = machine.step().map_err(|error| error.at(place))? {
                return Ok((machine.pickle, root));
            }
        }
    }

    pub(super) fn list(&self, value: Value) -> Option<&[Value]> {
        match value {
            Value::List(index) => Some(&self.lists[index as usize]),
            _ => None,
        }
    }

    pub(super) fn dict(&self, value: Value) -> Option<&Slots> {
        match value {
            Value::Dict(index) => Some(&self.dicts[index as usize]),
            _ => None,
        }
    }

    pub(super) fn text(&self, value: Value) -> Option<&'a [u8]> {
        match value {
            Value::Text { at, len } => Some(&self.bytes[at as usize..][..usize::from(len)]),
            _ => None,
        }
    }

    pub(super) fn integer(&self, value: Value) -> Option<i128> {
        let Value::Integer { at, len, signed } = value else {
            return None;
        };
        let digits = &self.bytes[at as usize..][..usize::from(len)];
        let negative = signed && digits.last().is_some_and(|&top| top >= 0x80);
        let mut wide = [if negative { 0xff } else { 0 }; 16];
        wide.get_mut(..digits.len())?.copy_from_slice(digits);
        Some(i128::from_le_bytes(wide))
    }
}

/// The bytes that the tables may still take.
struct Room(usize);

impl Room {
    fn reserve<T>(&mut self, table: &mut Vec<T>, more: usize) -> Result<(), FormatError> {
        if table.capacity() - table.len() >= more {
            return Ok(());
        }
        let growth = more.max(table.len() / 4);
        let left = self.0.checked_sub(growth.saturating_mul(size_of::<T>()));
        self.0 = left.ok_or_else(|| {
            FormatError::over_limit(
                TABLE_BYTES_PER_FILE_BYTE,
                "times the file's size in objects",
            )
        })?;
        Ok(table.try_reserve_exact(growth)?)
    }

    /// Returns the item's index, which fits since each item takes a byte of the file.
    fn push<T>(&mut self, table: &mut Vec<T>, item: T) -> Result<u32, FormatError> {
        self.reserve(table, 1)?;
        table.push(item);
        Ok((table.len() - 1) as u32)
    }
}

struct Machine<'a> {
    pickle: Pickle<'a>,
    slot_of: fn(&[u8]) -> Option<usize>,
    at: usize,
    stack: Vec<Value>,
    marks: Vec<usize>,
    memo: Vec<Value>,
    room: Room,
}

fn damaged() -> FormatError {
    FormatError::malformed("the pickle is damaged: an instruction lacks its operands")
}

impl Machine<'_> {
    /// Runs one instruction, named below as in Python's `pickletools`. The last returns the root.
    fn step(&mut self) -> Result<Option<Value>, FormatError> {
        let opcode = self.number(1)? as u8;
        let made = match opcode {
            b'K' => self.integer(1, false)?,                 // BININT1
            b'M' => self.integer(2, false)?,                 // BININT2
            b'J' => self.integer(4, true)?,                  // BININT
            0x8a => self.long()?,                            // LONG1
            0x8c | b'U' | b'C' => self.text(1)?,             // SHORT_BINUNICODE, -STRING, -BYTES
            b'X' | b'T' | b'B' => self.text(4)?,             // BINUNICODE, -STRING, -BYTES
            0x8d | 0x8e | 0x96 => self.text(8)?,             // BINUNICODE8, BINBYTES8, BYTEARRAY8
            0x8b => self.text(4).map(|_| Value::Other)?,     // LONG4
            b'G' => self.take(8).map(|_| Value::Other)?,     // BINFLOAT
            b'N' | 0x88 | 0x89 | 0x8f => Value::Other,       // NONE, NEWTRUE, NEWFALSE, EMPTY_SET
            b'h' => self.recall(1)?,                         // BINGET
            b'j' => self.recall(4)?,                         // LONG_BINGET
            b'2' => self.top()?,                             // DUP
            b']' | b')' => self.sequence(self.stack.len())?, // EMPTY_LIST, EMPTY_TUPLE
            b'}' => Value::Dict(self.room.push(&mut self.pickle.dicts, [Value::Other; 5])?),
            // TUPLE1 to TUPLE3
            0x85..=0x87 => self.sequence(self.last(usize::from(opcode - 0x84))?)?,
            // TUPLE, LIST, FROZENSET
            b't' | b'l' | 0x91 => self.mark().and_then(|from| self.sequence(from))?,
            b'c' => self.global()?,
            b'R' | 0x81 | 0x93 => self.opaque(2)?, // REDUCE, NEWOBJ, STACK_GLOBAL
            0x92 => self.opaque(3)?,               // NEWOBJ_EX
            b'.' => return self.top().map(Some),   // STOP
            _ => return self.update(opcode).map(|()| None),
        };
        self.room.push(&mut self.stack, made)?;
        Ok(None)
    }

    /// Runs an instruction that makes no new value.
    fn update(&mut self, opcode: u8) -> Result<(), FormatError> {
        match opcode {
            0x95 => self.take(8).map(drop), // FRAME
            b'(' if self.marks.len() == MAX_NESTING => {
                Err(FormatError::over_limit(MAX_NESTING, "levels of nesting"))
            }
            b'(' => self.room.push(&mut self.marks, self.stack.len()).map(drop), // MARK
            0x94 => self.remember(self.memo.len()),                              // MEMOIZE
            b'q' => self.number(1).and_then(|key| self.remember(key)),           // BINPUT
            b'r' => self.number(4).and_then(|key| self.remember(key)),           // LONG_BINPUT
            b'a' => self.fill(self.last(1)?),                                    // APPEND
            b's' => self.fill(self.last(2)?),                                    // SETITEM
            // APPENDS, SETITEMS, ADDITEMS
            b'e' | b'u' | 0x90 => self.mark().and_then(|from| self.fill(from)),
            b'0' | b'b' => self.opaque(1).map(drop), // POP, BUILD
            b'1' => self.mark().map(|from| self.stack.truncate(from)), // POP_MARK
            _ => Err(FormatError::malformed(format_args!(
                "pickle instruction {opcode:#04x} has no place in a memory snapshot"
            ))),
        }
    }

    /// Passes over `len` bytes and returns where they start.
    fn take(&mut self, len: usize) -> Result<usize, FormatError> {
        if len > self.pickle.bytes.len() - self.at {
            return Err(FormatError::malformed("the file is cut short"));
        }
        self.at += len;
        Ok(self.at - len)
    }

    fn number(&mut self, len: usize) -> Result<usize, FormatError> {
        let at = self.take(len)?;
        let digits = self.pickle.bytes[at..at + len].iter().rev();
        let number = digits.fold(0, |high, &low| (high << 8) | u64::from(low));
        Ok(usize::try_from(number).unwrap_or(usize::MAX))
    }

    fn integer(&mut self, len: u8, signed: bool) -> Result<Value, FormatError> {
        let at = self.take(len.into())? as u32;
        Ok(Value::Integer { at, len, signed })
    }

    fn long(&mut self) -> Result<Value, FormatError> {
        let len = self.number(1)? as u8;
        self.integer(len, true)
    }

    fn text(&mut self, length_bytes: usize) -> Result<Value, FormatError> {
        let len = self.number(length_bytes)?;
        let at = self.take(len)? as u32;
        Ok(u16::try_from(len).map_or(Value::Other, |len| Value::Text { at, len }))
    }

    /// Passes over a module and a name, each on a line.
    fn global(&mut self) -> Result<Value, FormatError> {
        for _ in 0..2 {
            while self.number(1)? != usize::from(b'\n') {}
        }
        Ok(Value::Other)
    }

    fn top(&self) -> Result<Value, FormatError> {
        self.stack.last().copied().ok_or_else(damaged)
    }

    /// Where the last `count` values of the stack start.
    fn last(&self, count: usize) -> Result<usize, FormatError> {
        self.stack.len().checked_sub(count).ok_or_else(damaged)
    }

    fn mark(&mut self) -> Result<usize, FormatError> {
        let mark = self.marks.pop().filter(|&from| from <= self.stack.len());
        mark.ok_or_else(damaged)
    }

    fn opaque(&mut self, operands: usize) -> Result<Value, FormatError> {
        self.stack.truncate(self.last(operands)?);
        Ok(Value::Other)
    }

    fn remember(&mut self, key: usize) -> Result<(), FormatError> {
        let value = self.top()?;
        if let Some(beyond) = key.checked_sub(self.memo.len()) {
            self.room
                .reserve(&mut self.memo, beyond.saturating_add(1))?;
            self.memo.resize(key + 1, Value::Other);
        }
        self.memo[key] = value;
        Ok(())
    }

    fn recall(&mut self, key_bytes: usize) -> Result<Value, FormatError> {
        let key = self.number(key_bytes)?;
        self.memo.get(key).copied().ok_or_else(damaged)
    }

    /// Makes a list of the stack's values from `from` on.
    fn sequence(&mut self, from: usize) -> Result<Value, FormatError> {
        let mut items = Vec::new();
        self.room.reserve(&mut items, self.stack.len() - from)?;
        items.extend(self.stack.drain(from..));
        Ok(Value::List(self.room.push(&mut self.pickle.lists, items)?))
    }

    /// Moves the stack's values from `from` on into the container below them.
    fn fill(&mut self, from: usize) -> Result<(), FormatError> {
        let (below, items) = self.stack.split_at(from);
        match *below.last().ok_or_else(damaged)? {
            Value::List(index) => {
                let list = &mut self.pickle.lists[index as usize];
                self.room.reserve(list, items.len())?;
                list.extend_from_slice(items);
            }
            Value::Dict(index) => {
                for &[key, value] in items.as_chunks().0 {
                    if let Some(slot) = self.pickle.text(key).and_then(self.slot_of) {
                        self.pickle.dicts[index as usize][slot] = value;
                    }
                }
            }
            _ => {}
        }
        self.stack.truncate(from);
        Ok(())
    }
}
