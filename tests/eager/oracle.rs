//! A source that checks how it is used, and a host that checks every address it is given. The fuzz
//! target shares this file.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use tenpool::eager::{Allocator, Error, Source, Statistics};

pub const ALIGNMENT: usize = 16;

#[derive(Default)]
pub struct Ledger {
    /// What the source has handed out, as start and end.
    pub held: BTreeMap<usize, usize>,
    /// What the host is using.
    pub live: Vec<Range<usize>>,
    pub limit: Option<usize>,
    pub discarded: usize,
}

fn meet(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Ledger {
    pub fn held_bytes(&self) -> usize {
        self.held.iter().map(|(start, end)| end - start).sum()
    }

    fn assert_held_and_unused(&self, range: &Range<usize>) {
        let mut held = self.held.iter();
        assert!(held.any(|(&start, &end)| start <= range.start && range.end <= end));
        assert!(!self.live.iter().any(|live| meet(live, range)));
    }
}

pub struct Checked(Arc<Mutex<Ledger>>);

impl Source for Checked {
    /// First fit, so that addresses come round again.
    fn allocate(&mut self, bytes: usize) -> Option<usize> {
        let mut ledger = self.0.lock().unwrap();
        assert!(bytes > 0);
        if ledger.held_bytes().checked_add(bytes)? > ledger.limit.unwrap_or(usize::MAX / 2) {
            return None;
        }
        let mut address = ALIGNMENT;
        for (&start, &end) in &ledger.held {
            if address + bytes <= start {
                break;
            }
            address = end.next_multiple_of(ALIGNMENT);
        }
        ledger.held.insert(address, address + bytes);
        Some(address)
    }

    fn free(&mut self, address: usize, bytes: usize) {
        let mut ledger = self.0.lock().unwrap();
        ledger.assert_held_and_unused(&(address..address + bytes));
        assert_eq!(ledger.held.remove(&address), Some(address + bytes));
    }

    fn discard(&mut self, address: usize, bytes: usize) {
        let mut ledger = self.0.lock().unwrap();
        ledger.assert_held_and_unused(&(address..address + bytes));
        ledger.discarded = ledger.discarded.saturating_add(bytes);
    }
}

pub struct Host {
    pub allocator: Allocator<Checked>,
    pub ledger: Arc<Mutex<Ledger>>,
}

impl Host {
    pub fn new(smallest: usize) -> Self {
        let ledger = Arc::<Mutex<Ledger>>::default();
        let allocator = Allocator::new(Checked(ledger.clone()), ALIGNMENT).unwrap();
        Self {
            allocator: allocator.with_smallest(smallest),
            ledger,
        }
    }

    pub fn allocate(&self, bytes: usize) -> Option<usize> {
        let address = self.allocator.allocate(bytes)?;
        let range = address..address + bytes.max(1);
        let mut ledger = self.ledger.lock().unwrap();
        assert_eq!(address % ALIGNMENT, 0);
        ledger.assert_held_and_unused(&range);
        ledger.live.push(range);
        Some(address)
    }

    pub fn free(&self, address: usize) {
        let mut ledger = self.ledger.lock().unwrap();
        ledger.live.retain(|range| range.start != address);
        drop(ledger);
        assert!(self.allocator.free(address));
    }

    /// Frees what is live, drops the allocator, and checks that the source has everything back.
    pub fn finish(self) {
        let live = self.ledger.lock().unwrap().live.clone();
        assert_eq!(self.allocator.live(), live.len());
        live.iter().for_each(|range| self.free(range.start));
        drop(self.allocator);
        assert_eq!(self.ledger.lock().unwrap().held_bytes(), 0);
    }
}

pub fn counted(statistics: Statistics) -> u64 {
    statistics.served
        + statistics.recorded
        + statistics.departed
        + statistics.outliving
        + statistics.other_threads
        + statistics.small
}

const SIZES: [usize; 8] = [0, 5, 16, 16, 48, 100, 256, 1000];

/// Runs `habit` as a step once for each of `twists`, which changes it for that step or for good.
pub fn run(habit: &[u8], twists: &[[u8; 3]]) {
    let host = Host::new(4);
    let (mut habit, mut kept, mut requests) = (habit.to_vec(), Vec::new(), 0);
    for &[twist, place, value] in twists {
        let mut calls = habit.clone();
        let (at, other) = [place, value]
            .map(|n| usize::from(n) % calls.len().max(1))
            .into();
        match twist % 16 {
            _ if calls.is_empty() => calls.push(value),
            0 => calls[at] = value,
            1 => calls.insert(at, value),
            2 => drop(calls.remove(at)),
            3 => calls.swap(at, other),
            4 => calls.truncate(at),
            5 => kept.drain(..).for_each(|address| host.free(address)),
            11 => host.allocator.forget().unwrap(),
            _ => {}
        }
        if twist >= 192 {
            habit.clone_from(&calls);
        }
        host.ledger.lock().unwrap().limit = (twist % 16 == 6).then_some(16 * usize::from(value));

        host.allocator.begin_step().unwrap();
        let mut mine = Vec::new();
        for (position, &call) in calls.iter().enumerate() {
            let (choice, is_twisted) = (usize::from(call / 8), position == at);
            if call % 8 < 5 {
                requests += 1;
                let allocate = || host.allocate(SIZES[choice % SIZES.len()]);
                mine.extend(match twist % 16 {
                    7 if is_twisted => std::thread::scope(|s| s.spawn(allocate).join().unwrap()),
                    8 if is_twisted => host.allocate(usize::MAX - usize::from(value)),
                    _ => allocate(),
                });
            } else if !mine.is_empty() {
                let address = mine.remove(choice % mine.len());
                match twist % 16 {
                    9 | 10 if position >= at => kept.push(address),
                    _ => host.free(address),
                }
            } else if let Some(address) = kept.pop() {
                host.free(address);
                assert!(!host.allocator.free(address));
            }
        }
        assert_eq!(host.allocator.begin_step(), Err(Error::InStep));
        assert_eq!(host.allocator.forget(), Err(Error::InStep));
        assert!(!host.allocator.free(1));
        if twist % 16 == 4 {
            kept.append(&mut mine);
            host.allocator.abandon_step().unwrap();
        } else {
            kept.extend(mine.pop());
            mine.drain(..).for_each(|address| host.free(address));
            host.allocator.end_step().unwrap();
        }
        assert_eq!(host.allocator.end_step(), Err(Error::NotInStep));
        kept.extend(host.allocate(usize::from(place)));
        assert_eq!(counted(host.allocator.statistics()), requests);
    }
    host.finish();
}
