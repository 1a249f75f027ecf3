//! When each swapping root is in the arena.

use super::{Eviction, Settings};
use crate::pool::plan::{Interval, PoolPlan, Stay};
use crate::pool::table::Root;
use crate::pool::{Lifespan, Order};

/// Whether a root is written on every unload and read on every load. The other lifespans are
/// transient, per-iteration or write-once: they transfer only what a later use needs.
pub(super) fn is_synchronised(root: &Root) -> bool {
    use Lifespan as L;
    let sparing = [
        L::FORWARD,
        L::DERIVATIVE,
        L::GRADIENT,
        L::APPLY,
        L::GRADIENT | L::DERIVATIVE,
        L::BACKWARD,
        L::FORWARD | L::GRADIENT,
        L::FORWARD | L::GRADIENT | L::APPLY,
        L::ITERATION,
        L::EPOCH,
        L::INFERENCE,
    ];
    !root.attached && !sparing.contains(&root.lifespan)
}

/// One order of one swapping root.
#[derive(Clone, Copy, Debug)]
pub(super) struct Use {
    pub order: Order,
    pub slot: u32,
    pub stay: u32,
    /// Whether the root leaves after this order.
    pub leaves: bool,
}

/// The roots that swap, each numbered by a *slot*, and their uses.
#[derive(Default)]
pub(in crate::pool) struct Timetable {
    /// By slot, ascending.
    pub(super) roots: Vec<u32>,
    /// By root, as far as the last that swaps.
    slots: Vec<Option<u32>>,
    /// By order, then by slot.
    uses: Vec<Use>,
}

impl Timetable {
    pub fn sort(&mut self) {
        self.uses.sort_by_key(|used| used.order);
    }

    pub fn slot(&self, root: u32) -> Option<usize> {
        Some((*self.slots.get(root as usize)?)? as usize)
    }

    /// The uses from `first` to `last`, both included.
    pub(super) fn between(&self, first: Order, last: Order) -> &[Use] {
        let rest = &self.uses[self.uses.partition_point(|used| used.order < first)..];
        &rest[..rest.partition_point(|used| used.order <= last)]
    }

    pub(super) fn at(&self, order: Order) -> &[Use] {
        self.between(order, order)
    }

    pub(super) fn lists(&self, slot: usize, order: Order) -> bool {
        self.at(order)
            .binary_search_by_key(&slot, |used| used.slot as usize)
            .is_ok()
    }

    /// Whether a valid root is sure to be in the arena at `order`.
    pub fn brings(&self, root: u32, order: Order) -> bool {
        self.slot(root).is_none_or(|slot| self.lists(slot, order))
    }
}

impl Settings {
    /// If `root` swaps, replaces its one stay, the last of the plan, by one for each run of uses.
    pub fn split_last_stay(&self, plan: &mut PoolPlan, root: &Root) {
        let Some(swap) = self.swap.as_ref().filter(|_| root.bytes > 0) else {
            return;
        };
        let default = match &swap.eviction {
            Eviction::Never if root.attached => &Eviction::WhenIdle(1),
            stated => stated,
        };
        let eviction = self.evictions.get(root.owner).unwrap_or(default);
        if *eviction == Eviction::Never {
            return;
        }
        let mut orders: Vec<Order> = plan.uses(root).collect();
        orders.sort_unstable();
        orders.dedup();
        // A long-term root that this window never uses has nowhere to go but its one stay.
        let Some(whole) = plan.stays.pop_if(|_| !orders.is_empty()) else {
            return;
        };
        // Which graph runs next is not known, so nothing is read ahead across their boundaries.
        let arrivals: Vec<Order> = (orders.iter())
            .map(|&order| {
                order
                    .saturating_sub(swap.look_ahead)
                    .max(plan.graph_of(order).first)
            })
            .collect();
        let (timetable, span) = (&mut plan.timetable, plan.span);
        let slot = timetable.roots.len() as u32;
        timetable.roots.push(whole.root);
        timetable.slots.resize(whole.root as usize, None);
        timetable.slots.push(Some(slot));

        let outlives_iteration = root.lifespan.is_long_term() || is_synchronised(root);
        let write_behind = if root.attached { 0 } else { swap.write_behind };
        let arrival = |order: Order| arrivals[orders.partition_point(|&used| used < order)];
        let departure = |order: Order| order.saturating_add(write_behind).min(span.last);
        let leaves_between = |order: Order, next: Order| {
            let chosen = match eviction {
                Eviction::Never => false,
                Eviction::WhenIdle(least) => next - order > *least,
                Eviction::After(orders) => orders.binary_search(&order).is_ok(),
            };
            // Leaving is pointless unless it frees the bytes for at least one order.
            chosen && arrival(next).saturating_sub(departure(order)) > 1
        };
        // Nothing is read before a short-term root's first use, or written after its last.
        let mut first = if outlives_iteration {
            arrival(orders[0])
        } else {
            orders[0]
        };
        for (index, &order) in orders.iter().enumerate() {
            let next = orders.get(index + 1).copied();
            let closes = next.is_none_or(|next| leaves_between(order, next));
            timetable.uses.push(Use {
                order,
                slot,
                stay: plan.stays.len() as u32,
                leaves: closes && order <= plan.window.last,
            });
            if closes {
                let last = if next.is_some() || outlives_iteration {
                    departure(order)
                } else {
                    order
                };
                plan.stays.push(Stay {
                    orders: Interval { first, last },
                    ..whole
                });
                first = next.map_or(first, arrival);
            }
        }
    }
}
