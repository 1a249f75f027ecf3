//! The heaviest set of nodes that is closed under implication, by maximum flow.
//!
//! Nodes of positive weight send it along implications to nodes of negative weight, which absorb
//! it. Once no more can arrive, all that the leftovers can reach is closed, absorbs nothing more
//! and has no flow entering or leaving, so it weighs what is left over. No closed set weighs more,
//! since all that its nodes sent was absorbed inside it.

use crate::index::{Id, Table, ids};
use alloc::{collections::BinaryHeap, vec, vec::Vec};

ids! {
    /// A fact that a closed set may hold.
    NodeId;
    EdgeId;
}

const UNREACHED: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Network {
    pub weights: Table<NodeId, i64>,
    /// A set that holds the first must hold the second.
    pub implications: Vec<(NodeId, NodeId)>,
}

/// One end's view of an implication.
#[derive(Clone, Copy, Default)]
struct Arc {
    other: NodeId,
    edge: EdgeId,
    /// Any amount may go forwards; only what went forwards may go back.
    forwards: bool,
}

/// The push-relabel method, farthest node first so that amounts merge on their way.
struct Flow {
    /// What each node has yet to send or, if negative, can still absorb.
    balances: Table<NodeId, i64>,
    /// Node `n` has the arcs `starts[n]..starts[n + 1]`.
    starts: Vec<usize>,
    arcs: Vec<Arc>,
    sent: Table<EdgeId, i64>,
    /// No path to a node that absorbs is shorter.
    distances: Table<NodeId, u32>,
}

impl Network {
    /// The weight of the heaviest closed set and its members; `None` if `work` runs out first.
    pub fn heaviest_closure(self, work: &mut u64) -> Option<(u64, Table<NodeId, bool>)> {
        let mut flow = Flow::new(self);
        let round = (flow.arcs.len() + flow.balances.len()) as u64;
        loop {
            *work = work.checked_sub(2 * round)?;
            flow.distances = flow.spread(|balance| balance < 0, false);
            if !flow.push(round) {
                break;
            }
        }
        let left_over = flow.balances.iter().map(|&b| b.max(0) as u64).sum();
        let reached = flow.spread(|balance| balance > 0, true);
        Some((left_over, reached.iter().map(|&d| d != UNREACHED).collect()))
    }
}

impl Flow {
    fn new(network: Network) -> Self {
        let (count, edges) = (network.weights.len(), &network.implications);
        let mut starts = vec![0; count + 1];
        for &(from, to) in edges {
            starts[from.index()] += 1;
            starts[to.index()] += 1;
        }
        (0..count).for_each(|node| starts[node + 1] += starts[node]);
        let mut arcs = vec![Arc::default(); 2 * edges.len()];
        for (edge, &(from, to)) in edges.iter().enumerate() {
            for (node, other, forwards) in [(from, to, true), (to, from, false)] {
                starts[node.index()] -= 1;
                arcs[starts[node.index()]] = Arc {
                    other,
                    edge: EdgeId::new(edge),
                    forwards,
                };
            }
        }
        Self {
            sent: Table::filled(0, edges.len()),
            balances: network.weights,
            starts,
            arcs,
            distances: Table::default(),
        }
    }

    fn arcs_of(&self, node: NodeId) -> core::ops::Range<usize> {
        self.starts[node.index()]..self.starts[node.index() + 1]
    }

    /// Distances over arcs with room: from the `chosen` nodes if `outwards`, and else to them.
    fn spread(&self, chosen: fn(i64) -> bool, outwards: bool) -> Table<NodeId, u32> {
        let mut distances = Table::filled(UNREACHED, self.balances.len());
        let mut queue = Vec::from_iter(self.balances.ids().filter(|&n| chosen(self.balances[n])));
        queue.iter().for_each(|&node| distances[node] = 0);
        let mut done = 0;
        while let Some(&node) = queue.get(done) {
            for arc in &self.arcs[self.arcs_of(node)] {
                let has_room = arc.forwards == outwards || self.sent[arc.edge] > 0;
                if has_room && distances[arc.other] == UNREACHED {
                    distances[arc.other] = distances[node] + 1;
                    queue.push(arc.other);
                }
            }
            done += 1;
        }
        distances
    }

    /// Sends on for about `work`, after which the distances are stale. False if nothing could move.
    fn push(&mut self, mut work: u64) -> bool {
        let senders = self.balances.ids().filter(|&node| self.balances[node] > 0);
        let mut active: BinaryHeap<_> = (senders.map(|node| (self.distances[node], node)))
            .filter(|entry| entry.0 != UNREACHED)
            .collect();
        let moves = !active.is_empty();
        while let Some((distance, node)) = active.pop().filter(|_| work > 0) {
            let mut nearest = UNREACHED;
            for at in self.arcs_of(node) {
                let Arc {
                    other,
                    edge,
                    forwards,
                } = self.arcs[at];
                let room = if forwards { i64::MAX } else { self.sent[edge] };
                let amount = room.min(self.balances[node]);
                if amount > 0 && self.distances[other] < distance {
                    self.sent[edge] += if forwards { amount } else { -amount };
                    self.balances[node] -= amount;
                    self.balances[other] += amount;
                    if (1..=amount).contains(&self.balances[other]) {
                        active.push((self.distances[other], other));
                    }
                } else if amount > 0 {
                    nearest = nearest.min(self.distances[other]);
                }
            }
            work = work.saturating_sub(1 + self.arcs_of(node).len() as u64);
            if self.balances[node] > 0 {
                self.distances[node] = nearest.saturating_add(1);
                if nearest != UNREACHED {
                    active.push((nearest + 1, node));
                }
            }
        }
        moves
    }
}
