//! Moves bytes between the arena and stores, in submission sequence, on one background thread.
//!
//! Each value that swaps has a slot. From the call that brings it in until it is away again, the
//! slot holds a lease on a span of the arena. A slot has at most one transfer in flight; a later
//! request joins that transfer and only changes whether the value stays afterwards.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::{io, mem};

use super::{POISON, Span, Store, Ticket, TransferError};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Away,
    Loading,
    Here,
    Saving,
}

struct Slot {
    store: Arc<dyn Store>,
    position: u64,
    state: State,
    lease: Span,
    /// Whether the value stays once the transfer in flight ends.
    wanted: bool,
    /// Whether the arena holds bytes that the store lacks.
    modified: bool,
    tickets: Vec<Ticket>,
    /// The last failure, until `wait` reports it.
    failure: Option<Arc<io::Error>>,
    /// Whether a ticket has reported `failure`, so that another attempt may forget it.
    failure_known: bool,
}

impl Slot {
    fn in_flight(&self) -> bool {
        matches!(self.state, State::Loading | State::Saving)
    }

    fn leave(&mut self, poison: bool) {
        if poison {
            // SAFETY: the slot still holds its lease, and no transfer or loan is using it.
            unsafe { self.lease.bytes_mut() }.fill(POISON);
        }
        self.state = State::Away;
        self.modified = false;
    }

    /// Ends the transfer in flight, and returns the tickets to tell.
    fn land(&mut self, outcome: &Result<(), TransferError>, poison: bool) -> Vec<Ticket> {
        if let Err(TransferError::Io(error)) = outcome {
            self.failure = Some(error.clone());
            self.failure_known = !self.tickets.is_empty();
        }
        let stays = match outcome {
            Ok(()) => self.wanted,
            Err(_) => self.state == State::Saving,
        };
        // A failed write may have damaged the stored copy.
        self.modified = outcome.is_err();
        self.state = State::Here;
        if !stays {
            self.leave(poison);
        }
        mem::take(&mut self.tickets)
    }
}

struct Ledger {
    slots: Vec<Slot>,
    /// Slots whose transfer has not started.
    queue: VecDeque<usize>,
    closing: bool,
}

struct Shared {
    ledger: Mutex<Ledger>,
    submitted: Condvar,
    landed: Condvar,
    poison: bool,
}

type Guard<'a> = MutexGuard<'a, Ledger>;

impl Shared {
    fn lock(&self) -> Guard<'_> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        loop {
            let idle = |ledger: &mut Ledger| ledger.queue.is_empty() && !ledger.closing;
            let waited = self.submitted.wait_while(self.lock(), idle);
            if !self.transfer_next(waited.unwrap_or_else(PoisonError::into_inner)) {
                return;
            }
        }
    }

    fn transfer_next(&self, mut ledger: Guard<'_>) -> bool {
        let Some(index) = ledger.queue.pop_front() else {
            return false;
        };
        let slot = &ledger.slots[index];
        let (store, position) = (slot.store.clone(), slot.position);
        let (lease, state) = (slot.lease, slot.state);
        drop(ledger);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            // SAFETY: the slot holds the lease, and `lend` refuses it until the transfer lands.
            let bytes = unsafe { lease.bytes_mut() };
            match state {
                // A tensor may be resized to nothing, and a host's store need not expect that.
                _ if bytes.is_empty() => Ok(()),
                State::Loading => store.read(position, bytes),
                _ => store.write(position, bytes),
            }
        }))
        .unwrap_or_else(|_| Err(io::Error::other("the store panicked")))
        .map_err(|error| TransferError::Io(Arc::new(error)));
        let tickets = self.lock().slots[index].land(&outcome, self.poison);
        self.landed.notify_all();
        for ticket in tickets {
            ticket.finish_part(outcome.clone());
        }
        true
    }
}

/// The slots of one allocation. It must be dropped before the memory that it holds leases on.
pub(crate) struct Mover {
    shared: Arc<Shared>,
    /// Without one, each transfer runs in the call that submits it.
    worker: Option<JoinHandle<()>>,
}

impl Mover {
    /// One slot, away, for each store and position.
    pub fn new(
        homes: Vec<(Arc<dyn Store>, u64)>,
        background: bool,
        poison: bool,
    ) -> io::Result<Self> {
        let queue = VecDeque::with_capacity(homes.len());
        let slots = homes.into_iter().map(|(store, position)| Slot {
            store,
            position,
            state: State::Away,
            lease: Span::EMPTY,
            wanted: false,
            modified: false,
            tickets: Vec::new(),
            failure: None,
            failure_known: false,
        });
        let shared = Arc::new(Shared {
            ledger: Mutex::new(Ledger {
                slots: slots.collect(),
                queue,
                closing: false,
            }),
            submitted: Condvar::new(),
            landed: Condvar::new(),
            poison,
        });
        let theirs = shared.clone();
        let thread = thread::Builder::new().name("tenpool-swap".into());
        let worker = background.then(|| thread.spawn(move || theirs.work()));
        Ok(Self {
            shared,
            worker: worker.transpose()?,
        })
    }

    /// Joins the slot's transfer in flight, or else starts `transfer`, if there is one to start.
    fn submit(
        &self,
        mut ledger: Guard<'_>,
        index: usize,
        transfer: Option<State>,
        ticket: Option<&Ticket>,
    ) {
        let slot = &mut ledger.slots[index];
        slot.state = transfer.unwrap_or(slot.state);
        if let Some(ticket) = ticket.filter(|_| slot.in_flight()) {
            ticket.add_part();
            slot.tickets.push(ticket.clone());
        }
        if slot.failure_known {
            slot.failure = None;
            slot.failure_known = false;
        }
        if transfer.is_some() {
            ledger.queue.push_back(index);
            if self.worker.is_some() {
                drop(ledger);
                self.shared.submitted.notify_one();
            } else {
                self.shared.transfer_next(ledger);
            }
        }
    }

    /// Brings a value in from its store, unless it is here or on its way.
    ///
    /// # Safety
    /// If the slot is away, `lease` must be writable, outlive this mover, and be used by nothing
    /// else until the slot is away again.
    pub unsafe fn load(&mut self, index: usize, lease: Span, ticket: Option<&Ticket>) {
        let mut ledger = self.shared.lock();
        let slot = &mut ledger.slots[index];
        slot.wanted = true;
        let transfer = (slot.state == State::Away).then(|| {
            slot.lease = lease;
            State::Loading
        });
        self.submit(ledger, index, transfer, ticket);
    }

    /// Makes a slot that is away resident with no transfer. Returns its bytes if it was away.
    ///
    /// # Safety
    /// As [`load`](Self::load).
    pub unsafe fn adopt(&mut self, index: usize, lease: Span, modified: bool) -> Option<&mut [u8]> {
        let slot = &mut self.shared.lock().slots[index];
        (slot.state == State::Away).then(|| {
            (slot.state, slot.lease, slot.modified) = (State::Here, lease, modified);
            // SAFETY: the caller gave us the lease, and `self` stays borrowed.
            unsafe { lease.bytes_mut() }
        })
    }

    /// Sends a value away, writing it if it is modified or `always` is set. Returns whether this
    /// started a write.
    pub fn evict(&mut self, index: usize, always: bool, ticket: Option<&Ticket>) -> bool {
        let mut ledger = self.shared.lock();
        let slot = &mut ledger.slots[index];
        slot.wanted = false;
        let writes = slot.state == State::Here && (slot.modified || always);
        if slot.state == State::Here && !writes {
            slot.leave(self.shared.poison);
        }
        self.submit(ledger, index, writes.then_some(State::Saving), ticket);
        writes
    }

    /// Gives up a value that nobody needs any more.
    pub fn discard(&mut self, index: usize) {
        let slot = &mut self.settled(index).slots[index];
        slot.failure = None;
        if slot.state == State::Here {
            slot.leave(self.shared.poison);
        }
    }

    fn settled(&self, index: usize) -> Guard<'_> {
        let in_flight = |ledger: &mut Ledger| ledger.slots[index].in_flight();
        let waited = self.shared.landed.wait_while(self.shared.lock(), in_flight);
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the slot's transfer, and reports a failure once.
    pub fn wait(&mut self, index: usize) -> Result<(), Arc<io::Error>> {
        self.settled(index).slots[index]
            .failure
            .take()
            .map_or(Ok(()), Err)
    }

    /// The slot's bytes, if it is here once its transfer has landed. It then stays here for as
    /// long as `self` is borrowed.
    pub fn lend(&self, index: usize) -> Option<Span> {
        let slot = &self.settled(index).slots[index];
        (slot.state == State::Here).then_some(slot.lease)
    }

    pub fn mark_modified(&mut self, index: usize) {
        self.shared.lock().slots[index].modified = true;
    }

    /// Whether a ticket waits for any of these slots.
    pub fn has_tickets(&self, indices: &[usize]) -> bool {
        let slots = &self.shared.lock().slots;
        indices
            .iter()
            .any(|&index| !slots[index].tickets.is_empty())
    }

    pub fn has_thread(&self) -> bool {
        self.worker.is_some()
    }

    /// Whether the value is in the arena at this moment.
    pub fn is_resident(&self, index: usize) -> bool {
        matches!(
            self.shared.lock().slots[index].state,
            State::Here | State::Saving
        )
    }

    /// Whether the value is here, or will be once its transfer lands.
    pub fn is_staying(&self, index: usize) -> bool {
        let slot = &self.shared.lock().slots[index];
        slot.state == State::Here || slot.in_flight() && slot.wanted
    }

    /// Cancels the unstarted transfers of a ticket, or all of them.
    pub fn cancel(&self, ticket: Option<&Ticket>) {
        let cancelled = Err(TransferError::Cancelled);
        let mut told = Vec::new();
        let mut ledger = self.shared.lock();
        let Ledger { slots, queue, .. } = &mut *ledger;
        queue.retain(|&index| {
            let slot = &mut slots[index];
            let hit = ticket.is_none_or(|t| slot.tickets.iter().any(|own| own.id() == t.id()));
            if hit {
                told.append(&mut slot.land(&cancelled, self.shared.poison));
            }
            !hit
        });
        drop(ledger);
        self.shared.landed.notify_all();
        for ticket in told {
            ticket.finish_part(cancelled.clone());
        }
    }
}

impl Drop for Mover {
    fn drop(&mut self) {
        self.cancel(None);
        self.shared.lock().closing = true;
        self.shared.submitted.notify_one();
        // A callback may drop the pool on the worker, which is then between transfers.
        let elsewhere = |worker: &JoinHandle<()>| worker.thread().id() != thread::current().id();
        if let Some(worker) = self.worker.take().filter(elsewhere) {
            // The worker catches the panics of stores and callbacks, so there is none to pass on.
            let _ = worker.join();
        }
    }
}
