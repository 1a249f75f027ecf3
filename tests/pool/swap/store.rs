//! A store in memory that logs its transfers, and fails or stalls on request.

use std::io;
use std::sync::{Condvar, Mutex, MutexGuard};

use tenpool::arena::Store;

#[derive(Default)]
pub struct State {
    pub bytes: Vec<u8>,
    /// An `r` or `w` for each transfer that has started.
    pub log: String,
    pub full: bool,
    pub unreadable: bool,
    pub panics: bool,
    stalled: bool,
}

#[derive(Default)]
pub struct Flash {
    state: Mutex<State>,
    changed: Condvar,
}

impl Flash {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn take_log(&self) -> String {
        std::mem::take(&mut self.state().log)
    }

    /// While stalled, a transfer starts but does not finish.
    pub fn stall(&self, stalled: bool) {
        self.state().stalled = stalled;
        self.changed.notify_all();
    }

    pub fn await_log(&self, log: &str) {
        drop(
            self.changed
                .wait_while(self.state(), |state| state.log != log),
        );
    }

    fn start(&self, letter: char) -> MutexGuard<'_, State> {
        let panics = self.state().panics;
        assert!(!panics, "this store was told to panic");
        self.state().log.push(letter);
        self.changed.notify_all();
        self.changed
            .wait_while(self.state(), |state| state.stalled)
            .unwrap()
    }
}

impl Store for Flash {
    fn read(&self, position: u64, bytes: &mut [u8]) -> io::Result<()> {
        let state = self.start('r');
        if state.unreadable {
            bytes[0] = 0xee;
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        bytes.copy_from_slice(&state.bytes[position as usize..][..bytes.len()]);
        Ok(())
    }

    fn write(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.start('w');
        let (start, end) = (position as usize, position as usize + bytes.len());
        let length = state.bytes.len().max(end);
        state.bytes.resize(length, 0xee);
        if state.full {
            state.bytes[start] = 0xee;
            return Err(io::ErrorKind::StorageFull.into());
        }
        state.bytes[start..end].copy_from_slice(bytes);
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.state().bytes.len() as u64)
    }
}
