//! Follows the timetable: decides what to load, write and drop as the orders pass.
//!
//! One rule keeps transfers and kernels apart: *every lease is for a stay that covers the pool's
//! current order*. The verified plan then makes it disjoint from every other lease and from every
//! valid tensor. `vacate` restores the rule before the order moves, and `bring` refuses a stay
//! that would break it.

use super::timetable::{Use, is_synchronised};
use crate::arena::{Mover, Span, Ticket};
use crate::pool::allocate::{Arenas, Start};
use crate::pool::plan::{Interval, PoolPlan};
use crate::pool::table::{Key, Table};
use crate::pool::{Error, Order, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    /// Nothing was written, so bringing it in needs no read.
    Blank,
    /// It is in the arena, the store, or both.
    Kept,
    /// It was dropped after its last use of this iteration.
    Spent,
}

struct Entry {
    owner: Key,
    value: Value,
    /// The stay that it may hold a lease for, with that stay's orders.
    stay: Option<(u32, Interval)>,
    /// The last order that needs its value, unless later iterations do.
    needed_until: Option<Order>,
    long_term: bool,
    persistent: bool,
    synchronised: bool,
}

/// The rest of the pool, as the swapper sees it.
#[derive(Clone, Copy)]
pub(in crate::pool) struct Scene<'a> {
    pub(super) table: &'a Table,
    pub(super) plan: &'a PoolPlan,
    pub(super) arenas: &'a Arenas<'a>,
    pub(super) now: Option<Order>,
}

/// Whether an eviction writes a synchronised root that was not modified.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Write {
    ByPolicy,
    IfModified,
}

pub(in crate::pool) struct Swapper {
    pub(super) mover: Mover,
    /// By slot.
    entries: Vec<Entry>,
    /// The slots whose `stay` is set.
    held: Vec<usize>,
    /// The slots and stays that `suspend` emptied.
    suspended: Vec<(usize, u32)>,
    /// The last order of this iteration that look-ahead has asked for.
    requested: Option<Order>,
    look_ahead: u32,
    start: Start,
}

impl Swapper {
    pub(super) fn new(
        mover: Mover,
        table: &Table,
        plan: &PoolPlan,
        start: Start,
        look_ahead: u32,
    ) -> Self {
        let entries = plan.timetable.roots.iter().map(|&index| {
            let root = &table.roots[index as usize];
            let synchronised = is_synchronised(root);
            let starts_afresh = !synchronised || start.initializes(root) || start.poison;
            let per_iteration = !root.lifespan.is_long_term() && starts_afresh;
            Entry {
                owner: root.owner,
                value: if root.attached {
                    Value::Kept
                } else {
                    Value::Blank
                },
                stay: None,
                needed_until: per_iteration.then_some(plan.homes[index as usize].valid.last),
                long_term: root.lifespan.is_long_term(),
                persistent: root.persistent,
                synchronised,
            }
        });
        Self {
            mover,
            held: Vec::with_capacity(entries.len()),
            entries: entries.collect(),
            suspended: Vec::new(),
            requested: None,
            look_ahead,
            start,
        }
    }

    pub fn lend(&self, slot: usize) -> Option<Span> {
        self.mover.lend(slot)
    }

    pub(super) fn mark_modified(&mut self, slot: usize) {
        self.entries[slot].value = Value::Kept;
        self.mover.mark_modified(slot);
    }

    /// Waits for all of `slots`, and reports the first failure.
    fn wait(
        mover: &mut Mover,
        entries: &[Entry],
        table: &Table,
        slots: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let mut result = Ok(());
        for slot in slots {
            if let (Err(error), Ok(())) = (mover.wait(slot), &result) {
                result = Err(Error::io(error).at(table.name(entries[slot].owner)));
            }
        }
        result
    }

    pub(super) fn wait_for(&mut self, scene: Scene, order: Order) -> Result<()> {
        let slots = scene
            .plan
            .timetable
            .at(order)
            .iter()
            .map(|used| used.slot as usize);
        Self::wait(&mut self.mover, &self.entries, scene.table, slots)
    }

    /// Sends away the held slots that `goes` picks, keeping their values, and waits.
    fn put_away(
        &mut self,
        table: &Table,
        write: Write,
        goes: impl Fn(usize, &Entry) -> bool,
    ) -> Result<()> {
        for index in 0..self.held.len() {
            let slot = self.held[index];
            if goes(slot, &self.entries[slot]) {
                self.save(slot, write, None);
            }
        }
        let slots = self
            .held
            .iter()
            .copied()
            .filter(|&slot| goes(slot, &self.entries[slot]));
        Self::wait(&mut self.mover, &self.entries, table, slots)
    }

    fn save(&mut self, slot: usize, write: Write, ticket: Option<&Ticket>) {
        let entry = &mut self.entries[slot];
        if self
            .mover
            .evict(slot, entry.synchronised && write == Write::ByPolicy, ticket)
        {
            entry.value = Value::Kept;
        }
    }

    fn forget_iteration(&mut self) {
        self.requested = None;
        self.suspended.clear();
        for (slot, entry) in self.entries.iter_mut().enumerate() {
            if entry.needed_until.is_some() {
                self.mover.discard(slot);
                entry.value = Value::Blank;
            }
        }
    }

    /// Ends every lease that does not cover `order`. Nothing is dropped until all writes succeed.
    pub fn vacate(&mut self, table: &Table, order: Order, restarts: bool) -> Result<()> {
        let expires = |entry: &Entry| {
            entry
                .stay
                .is_some_and(|(_, orders)| !orders.contains(order))
        };
        let needed = |entry: &Entry| {
            entry
                .needed_until
                .is_none_or(|last| !restarts && order <= last)
        };
        self.put_away(table, Write::IfModified, |_, entry| {
            expires(entry) && needed(entry)
        })?;
        self.held.retain(|&slot| {
            let entry = &mut self.entries[slot];
            if expires(entry) {
                self.mover.discard(slot);
                entry.stay = None;
                if !needed(entry) {
                    entry.value = Value::Spent;
                }
            }
            entry.stay.is_some()
        });
        if restarts {
            self.forget_iteration();
        }
        Ok(())
    }

    /// Whether a transfer that the host started has yet to end.
    pub fn owes_a_ticket(&self) -> bool {
        self.mover.has_tickets(&self.held)
    }

    pub fn has_thread(&self) -> bool {
        self.mover.has_thread()
    }

    /// Between iterations, ends the leases of the stays that are about to move: all that are not
    /// anchored, or all of the `abandoned` memory. Long-term values go to the store.
    pub fn make_way(
        &mut self,
        table: &Table,
        plan: &PoolPlan,
        abandoned: Option<u8>,
    ) -> Result<()> {
        let moves = |entry: &Entry| match (abandoned, entry.stay) {
            (_, None) => false,
            (Some(memory), _) => table.root(entry.owner).memory == memory,
            (None, Some((stay, _))) => !plan.is_anchored(&plan.stays[stay as usize]),
        };
        // A short-term value that is synchronised outlasts an iteration, but not its size.
        let needed =
            |entry: &Entry| entry.long_term || abandoned.is_some() && entry.needed_until.is_none();
        self.put_away(table, Write::IfModified, |_, entry| {
            moves(entry) && needed(entry)
        })?;
        self.held.retain(|&slot| {
            let entry = &mut self.entries[slot];
            if moves(entry) {
                self.mover.discard(slot);
                entry.stay = None;
            }
            entry.stay.is_some()
        });
        for entry in self.entries.iter_mut().filter(|entry| !needed(entry)) {
            entry.value = Value::Blank;
        }
        Ok(())
    }

    /// Starts to bring a root in for one stay, if that stay covers the current order.
    fn bring(&mut self, scene: Scene, slot: usize, index: u32, ticket: Option<&Ticket>) {
        let (entry, stay) = (&mut self.entries[slot], &scene.plan.stays[index as usize]);
        if entry.value == Value::Spent || !scene.now.is_some_and(|now| stay.orders.contains(now)) {
            return;
        }
        if entry.stay.replace((index, stay.orders)).is_none() {
            self.held.push(slot);
        }
        let root = &scene.table.roots[stay.root as usize];
        // No order is current while an arena is missing.
        let lease = scene.arenas.span(root, stay).unwrap_or(Span::EMPTY);
        if entry.value == Value::Kept {
            // SAFETY: the stay covers the current order, so by this module's rule its bytes are
            // nobody else's. `Storage` drops the mover before the arenas.
            return unsafe { self.mover.load(slot, lease, ticket) };
        }
        let initializes = self.start.initializes(root);
        // SAFETY: as above.
        if let Some(bytes) = unsafe { self.mover.adopt(slot, lease, initializes) } {
            if initializes {
                entry.value = Value::Kept;
            } else if root.lifespan.is_long_term() {
                bytes.fill(0);
            }
            self.start.apply(scene.table, root, bytes);
        }
    }

    pub(super) fn request(&mut self, scene: Scene, uses: &[Use], ticket: Option<&Ticket>) {
        for used in uses {
            self.bring(scene, used.slot as usize, used.stay, ticket);
        }
    }

    /// Whether every read that `order` needs can start now.
    pub(super) fn can_prefetch(&self, scene: Scene, order: Order) -> bool {
        scene.plan.timetable.at(order).iter().all(|used| {
            let orders = scene.plan.stays[used.stay as usize].orders;
            self.entries[used.slot as usize].value != Value::Kept
                || scene.now.is_some_and(|now| orders.contains(now))
        })
    }

    /// Brings in the roots of the current order, and waits for them.
    pub fn demand(&mut self, scene: Scene, order: Order) -> Result<()> {
        self.request(scene, scene.plan.timetable.at(order), None);
        self.wait_for(scene, order)
    }

    /// Asks for the orders after `order` and within `distance` of it, each once per iteration.
    fn read_ahead(&mut self, scene: Scene, order: Order, distance: u32) {
        let (done, last) = (
            self.requested.unwrap_or(0).max(order),
            (order.saturating_add(distance)).min(scene.plan.graph_of(order).last),
        );
        if done < last {
            self.request(scene, scene.plan.timetable.between(done + 1, last), None);
            self.requested = Some(last);
        }
    }

    pub fn begin(&mut self, scene: Scene, order: Order) -> Result<()> {
        self.request(scene, scene.plan.timetable.at(order), None);
        self.read_ahead(scene, order, self.look_ahead.saturating_sub(1));
        self.wait_for(scene, order)
    }

    pub fn end(&mut self, scene: Scene, order: Order) {
        for used in scene
            .plan
            .timetable
            .at(order)
            .iter()
            .filter(|used| used.leaves)
        {
            self.send(scene, used, Write::IfModified, None);
        }
        self.read_ahead(scene, order, self.look_ahead);
    }

    /// Starts to send a root away after a use. Its value is dropped only if that was its last.
    pub(super) fn send(&mut self, scene: Scene, used: &Use, write: Write, ticket: Option<&Ticket>) {
        let slot = used.slot as usize;
        let entry = &mut self.entries[slot];
        let is_last = scene.now == Some(used.order) && entry.needed_until == scene.now;
        if is_last && !entry.persistent {
            entry.value = Value::Spent;
            self.mover.discard(slot);
        } else {
            self.save(slot, write, ticket);
        }
    }

    pub(super) fn flush(&mut self, table: &Table) -> Result<()> {
        self.put_away(table, Write::ByPolicy, |_, entry| {
            entry.needed_until.is_none()
        })?;
        self.forget_iteration();
        Ok(())
    }

    pub(super) fn flush_except(&mut self, scene: Scene, orders: &[Order]) -> Result<()> {
        let listed = |slot| {
            orders
                .iter()
                .any(|&order| scene.plan.timetable.lists(slot, order))
        };
        self.put_away(scene.table, Write::ByPolicy, |slot, _| !listed(slot))
    }

    pub(super) fn suspend(&mut self, table: &Table) -> Result<()> {
        let residents = self
            .held
            .iter()
            .filter(|&&slot| self.mover.is_staying(slot));
        let stays = residents.filter_map(|&slot| Some((slot, self.entries[slot].stay?.0)));
        self.suspended.extend(stays);
        self.put_away(table, Write::IfModified, |_, _| true)
    }

    pub(super) fn restore(&mut self, scene: Scene) -> Result<()> {
        for index in 0..self.suspended.len() {
            let (slot, stay) = self.suspended[index];
            self.bring(scene, slot, stay, None);
        }
        let slots = self.suspended.iter().map(|&(slot, _)| slot);
        Self::wait(&mut self.mover, &self.entries, scene.table, slots)?;
        self.suspended.clear();
        Ok(())
    }

    /// The earliest order from which `order` can be prefetched.
    pub(super) fn horizon(&self, scene: Scene, order: Order) -> Order {
        order
            .saturating_sub(self.look_ahead)
            .max(scene.plan.graph_of(order).first)
    }
}
