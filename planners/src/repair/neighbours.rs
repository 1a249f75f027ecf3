//! The blocks that a block may collide with, listed when first asked for.

use crate::conflicts::Group;
use crate::index::{BlockId, Id, Table};
use alloc::{boxed::Box, vec, vec::Vec};

/// Between attempts, the lists are dropped once they hold this many entries of 20 bytes.
const MOST_KEPT: usize = 1 << 22;

pub(super) struct Neighbour {
    pub block: BlockId,
    /// How hard it is to move: a long block meets more others.
    pub mass: f32,
    /// Above one for a pair that has overlapped of late.
    pub weight: f32,
}

pub(super) struct Around {
    pub list: Vec<Neighbour>,
    /// Where in the list the weights are above one.
    pub heavy: Vec<u32>,
    /// Positions in the list, as last sorted by the neighbours' starts and by their ends.
    pub orders: [Vec<u32>; 2],
}

impl Around {
    pub fn unburden(&mut self) {
        for at in self.heavy.drain(..) {
            self.list[at as usize].weight = 1.0;
        }
    }
}

pub(super) struct Neighbours<'a> {
    pub group: &'a Group<'a>,
    pub lists: &'a mut Lists,
}

pub(super) struct Lists {
    /// The latest end of the hull's blocks under each node. Node `n` has `2n` and `2n + 1` under it.
    latest: Vec<u32>,
    known: Table<BlockId, Option<Box<Around>>>,
    entries: usize,
}

impl Lists {
    pub fn new(group: &Group) -> Self {
        let blocks = &group.hull.blocks;
        let leaves = blocks.len().next_power_of_two();
        let mut latest = vec![0; 2 * leaves];
        for (leaf, block) in latest[leaves..].iter_mut().zip(blocks.iter()) {
            *leaf = block.upper;
        }
        for node in (1..leaves).rev() {
            latest[node] = latest[2 * node].max(latest[2 * node + 1]);
        }
        Self {
            latest,
            known: blocks.iter().map(|_| None).collect(),
            entries: 0,
        }
    }
}

impl Neighbours<'_> {
    pub fn trim(&mut self) {
        if self.lists.entries > MOST_KEPT {
            self.lists.known.fill_with(|| None);
            self.lists.entries = 0;
        }
    }

    pub fn is_overfull(&self) -> bool {
        self.lists.entries > 2 * MOST_KEPT
    }

    #[inline]
    pub fn of(&mut self, block: BlockId, work: &mut u64) -> &mut Around {
        let (group, latest) = (self.group, &self.lists.latest);
        self.lists.known[block].get_or_insert_with(|| {
            let list = list(group, latest, block, work);
            self.lists.entries += list.len();
            let positions = Vec::from_iter(0..list.len() as u32);
            Box::new(Around {
                list,
                heavy: Vec::new(),
                orders: [positions.clone(), positions],
            })
        })
    }
}

/// Blocks that collide also meet in the hull, so only those that do are asked.
fn list(group: &Group, latest: &[u32], block: BlockId, work: &mut u64) -> Vec<Neighbour> {
    let (blocks, leaves) = (&group.hull.blocks, latest.len() / 2);
    let begun = blocks.partition_point(|other| other.lower < blocks[block].upper);
    let (mut list, mut pending) = (Vec::new(), vec![1_usize]);
    while let Some(node) = pending.pop() {
        let first = (node << (leaves.ilog2() - node.ilog2())) - leaves;
        *work += 8;
        if first >= begun || latest[node] <= blocks[block].lower {
            continue;
        } else if node < leaves {
            pending.extend([2 * node + 1, 2 * node]);
            continue;
        }
        let other = BlockId::new(first);
        let collides = || {
            group
                .conflicts
                .may_collide(group.members[block], group.members[other])
        };
        if other != block && (!group.loose || collides()) {
            list.push(Neighbour {
                block: other,
                mass: blocks[other].duration().isqrt() as f32,
                weight: 1.0,
            });
        }
    }
    list
}
