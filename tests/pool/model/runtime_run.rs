//! Making the calls for sizes that change, several graphs, devices and streams on both sides.

use tenpool::arena::Memory;
use tenpool::planners::StepGraph;
use tenpool::pool::{ErrorKind, Placement, Result, Size};

use super::calls::{NewSize, Setting};
use super::run::Run;

impl Run {
    pub fn set(&mut self, setting: &Setting) -> Result<()> {
        let pool = &mut self.pool;
        match *setting {
            Setting::Resizable => {
                let every = |step| self.ids.iter().step_by(step);
                let least = |step| every(step).map(|&id| Size::new(id, &[1, 1])).collect();
                pool.make_resizable(&[1, 2, 3].map(least))
            }
            Setting::Graphs(ref starts) => pool.set_graphs(starts),
            Setting::Addressable {
                memory,
                addressable,
            } => pool.set_addressable(memory, addressable),
            Setting::Capacity { memory, none } => {
                pool.set_capacity(memory, Some(if none { 0 } else { 1 << 20 }))
            }
            Setting::Concurrent(concurrent) => {
                let edges = (0..10).map(|step| (step, step + 2));
                pool.set_steps(concurrent.then(|| StepGraph::new(12, edges)))
            }
        }
    }

    pub fn resize(&mut self, sizes: &[NewSize]) {
        let size = |&(tensor, shape, offset): &NewSize| {
            let size = Size::new(self.ids[tensor], &shape);
            offset.into_iter().fold(size, Size::at)
        };
        let given: Vec<_> = sizes.iter().map(size).collect();
        let expected = self.oracle.resize(sizes);
        let found = self.persevere(|pool| pool.resize(&given));
        assert_eq!(expected.is_some(), found.is_ok(), "{sizes:?}: {found:?}");
        self.repacked += usize::from(expected == Some(true));
    }

    pub fn exchange(&mut self, memory: u8) {
        let expected = self.oracle.exchange(memory);
        let found = self.persevere(|pool| pool.exchange_arena(memory, &mut None));
        assert_eq!(expected.is_some(), found.is_ok(), "{found:?}");
        if let (Ok(()), Some((start, _))) = (found, self.oracle.window) {
            assert!(self.pool.begin(start).is_err());
            let mut arena = Memory::zeroed(self.pool.arenas()[usize::from(memory)].bytes, 4);
            self.pool.exchange_arena(memory, &mut arena).unwrap();
            assert!(arena.is_none());
        }
    }

    /// Borrows `tensors` by offset, of which the first `outputs` are written.
    pub fn lend_offsets(&mut self, order: u32, tensors: &[usize], outputs: usize) {
        let (oracle, outputs) = (&self.oracle, outputs.min(tensors.len()));
        let allowed = |(n, &tensor): (usize, &usize)| {
            let clashes = |&other: &usize| oracle.tensors[tensor].overlaps(&oracle.tensors[other]);
            oracle.root(tensor).managed()
                && oracle.can_locate(tensor, order, n < outputs)
                && !tensors[..n.min(outputs)].iter().any(clashes)
        };
        let expected = oracle.can_begin(order) && tensors.iter().enumerate().all(allowed);
        let ids: Vec<_> = tensors.iter().map(|&tensor| self.ids[tensor]).collect();
        let (written, read) = ids.split_at(outputs);
        let placed = match self.persevere(|pool| pool.lend_offsets(order, written, read)) {
            Ok(placed) => Vec::from_iter(placed),
            Err(error) if *error.kind() == ErrorKind::NotResident => {
                return assert!(tensors.iter().any(|&t| self.may_be_away(t, order)));
            }
            Err(error) => return assert!(!expected, "{error}"),
        };
        assert!(expected && placed.len() == tensors.len());
        self.oracle.go_to(order, false).unwrap();
        for (n, (&tensor, found)) in tensors.iter().zip(placed).enumerate() {
            assert_eq!(Some(found), self.placement_at(tensor, order));
            self.oracle.roots[self.oracle.tensors[tensor].root].written |= n < outputs;
        }
        self.check_placements(order);
    }

    fn placement_at(&self, tensor: usize, order: u32) -> Option<Placement> {
        let mut placements = self.pool.placements(self.ids[tensor]).unwrap();
        placements.find(|placement| placement.orders.contains(&order))
    }

    /// No value shows an overlap on a device, so this looks at the roots' bytes themselves.
    fn check_placements(&self, order: u32) {
        let mut taken = std::collections::BTreeSet::new();
        for (index, tensor) in self.oracle.tensors.iter().enumerate() {
            let root = self.oracle.root(index);
            if root.owner != index || !root.managed() || !self.oracle.is_valid(root, Some(order)) {
                continue;
            }
            let Some(at) = self.placement_at(index, order) else {
                assert!(self.may_be_away(index, order));
                continue;
            };
            let width = if root.wide { 4 } else { 1 };
            assert_eq!(
                (at.memory, at.bytes),
                (root.memory, tensor.shape[0] * tensor.shape[1] * width)
            );
            let arena = &self.pool.arenas()[usize::from(at.memory)];
            assert!(at.offset.is_multiple_of(width) && arena.present_bytes <= arena.bytes);
            for byte in at.offset..at.offset + at.bytes {
                assert!(byte < arena.present_bytes && taken.insert((at.memory, byte)));
            }
        }
    }
}
