//! Turning a sequence of first and last uses into orders.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::{vec, vec::Vec};

use super::{Builder, Executor};
use crate::pool::error::ensure;
use crate::pool::{ErrorKind, Order, Result};

/// What has been said about one tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Life {
    Begun(Order),
    Ended([Order; 2]),
    /// Anything but one first use and then one last use.
    Garbled,
}

#[derive(Debug, Default)]
pub(super) struct Notices {
    pub lives: BTreeMap<u32, Life>,
    order: Order,
    /// Whether something has ended at `order`, so that what begins next may take its bytes.
    closing: bool,
}

impl Notices {
    pub fn last_order(&self) -> Order {
        self.order
    }

    fn open(&mut self) -> Order {
        self.order += Order::from(core::mem::take(&mut self.closing));
        self.order
    }

    fn first_use(&mut self, index: u32) -> Order {
        let order = self.open();
        let life = self
            .lives
            .entry(index)
            .and_modify(|life| *life = Life::Garbled);
        life.or_insert(Life::Begun(order));
        order
    }

    fn last_use(&mut self, index: u32) -> Order {
        self.closing = true;
        let life = self.lives.entry(index).or_insert(Life::Garbled);
        *life = match *life {
            Life::Begun(first) => Life::Ended([first, self.order]),
            _ => Life::Garbled,
        };
        self.order
    }
}

impl Builder {
    /// Whether notices count, given that they may take `orders` more orders.
    fn takes_notices(&self, orders: usize) -> Result<bool> {
        self.check_registering()?;
        let room = (Order::MAX - self.notices.order) as usize;
        ensure(orders <= room, ErrorKind::Overflow)?;
        Ok(self.executor == Executor::Linear)
    }

    /// Announces that a tensor begins, and returns the order at which it does. Announce an
    /// operation's outputs, then its finished inputs; it runs at the order of these notices.
    ///
    /// # Errors
    /// A builder that is already prepared. [`prepare`](Self::prepare) checks the rest.
    pub fn first_use(&mut self, index: u32) -> Result<Order> {
        Ok(if self.takes_notices(1)? {
            self.notices.first_use(index)
        } else {
            0
        })
    }

    /// Announces that a tensor ends, and returns the last order at which it is valid.
    ///
    /// # Errors
    /// As [`first_use`](Self::first_use).
    pub fn last_use(&mut self, index: u32) -> Result<Order> {
        Ok(if self.takes_notices(0)? {
            self.notices.last_use(index)
        } else {
            0
        })
    }

    /// Gives all the notices for `operations`, each a pair of inputs and outputs, and returns the
    /// order of each. Tensors that nothing produces begin with the first operation. The model's
    /// `outputs` last to the end, and any other unread tensor ends with its producer.
    ///
    /// # Errors
    /// As [`first_use`](Self::first_use).
    pub fn schedule(
        &mut self,
        operations: &[(&[u32], &[u32])],
        outputs: &[u32],
    ) -> Result<Vec<Order>> {
        if !self.takes_notices(operations.len() + 1)? {
            return Ok(vec![0; operations.len()]);
        }
        let (mut produced, mut last_steps) = (BTreeSet::new(), BTreeMap::new());
        for (step, &(reads, writes)) in operations.iter().enumerate() {
            produced.extend(writes.iter().copied());
            last_steps.extend(reads.iter().chain(writes).map(|&index| (index, step)));
        }
        last_steps.extend(outputs.iter().map(|&index| (index, operations.len())));
        let notices = &mut self.notices;
        for &index in last_steps.keys().filter(|index| !produced.contains(index)) {
            notices.first_use(index);
        }
        let mut orders = Vec::with_capacity(operations.len());
        for (step, &(reads, writes)) in operations.iter().enumerate() {
            orders.push(notices.open());
            for &index in writes {
                notices.first_use(index);
            }
            for index in reads.iter().chain(writes) {
                if last_steps.get(index) == Some(&step) {
                    last_steps.remove(index);
                    notices.last_use(*index);
                }
            }
            notices.closing = true;
        }
        for index in last_steps.into_keys() {
            notices.last_use(index);
        }
        Ok(orders)
    }
}
