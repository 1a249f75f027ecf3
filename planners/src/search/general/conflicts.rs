//! A task as lists of colliding pairs, and sets of pieces that all exclude one another.

use super::descent::Descent;
use crate::search::budget::Budget;
use crate::search::engine::{Component, Engine, Style};
use crate::search::numbers::gcd;
use crate::search::task::{Task, sections};
use alloc::{boxed::Box, vec, vec::Vec};
use core::ops::Range;

/// The most collisions listed, at 48 bytes each.
const MOST_COLLISIONS: usize = 1 << 20;

/// An offset less `other`'s may not lie strictly between `low` and `high`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Collision {
    pub other: usize,
    pub low: i128,
    pub high: i128,
}

impl Node {
    pub fn area(&self) -> f32 {
        self.span as f32 * self.size as f32
    }
}

pub(super) struct Node {
    pub size: i128,
    pub alignment: i128,
    pub fixed: Option<i128>,
    pub hint: Option<i128>,
    pub collisions: Vec<Collision>,
    /// How far below all of its possible supports the node can hang.
    pub sag: i128,
    /// Sections in which the node is live.
    pub span: usize,
    /// Whether the node before it could stand in for it.
    pub twin: bool,
}

/// Bytes of a node that belong to a range of cliques, within which no two slabs share a byte.
pub(super) struct Slab {
    pub node: usize,
    pub from: i128,
    pub size: i128,
    pub cliques: Range<usize>,
}

pub(crate) struct Conflicts {
    items: Vec<usize>,
    pub(super) nodes: Vec<Node>,
    pub(super) slabs: Vec<Slab>,
    pub(super) cliques: usize,
    /// Set when windows let a node rest on one that starts no lower: the least shift that keeps
    /// every alignment. Nodes hooked together may then float up to this far above their support.
    pub(super) play: Option<i128>,
}

impl Conflicts {
    /// `None` if the lists would take too much work or memory.
    pub fn new(task: &Task, budget: &mut Budget) -> Option<Self> {
        let pieces: u64 = task
            .items
            .iter()
            .map(|item| item.occupied().count() as u64 + 1)
            .sum();
        if !budget.afford(pieces.saturating_mul(pieces)) {
            return None;
        }
        let mut items: Vec<usize> = (0..task.items.len()).collect();
        items.sort_by_key(|&item| &task.items[item]);
        let (mut nodes, mut listed) = (Vec::new(), 0);
        for &index in &items {
            let mut collisions = Vec::new();
            for (other, &theirs) in items
                .iter()
                .enumerate()
                .filter(|(_, theirs)| **theirs != index)
            {
                task.collisions(index, theirs, |low, high| match collisions.last_mut() {
                    Some(Collision {
                        other: last,
                        low: from,
                        high: to,
                    }) if *last == other && low < *to && *from < high => {
                        (*from, *to) = (low.min(*from), high.max(*to));
                    }
                    _ => collisions.push(Collision { other, low, high }),
                });
            }
            listed += collisions.len();
            if listed > MOST_COLLISIONS || !budget.afford(20 * collisions.len() as u64) {
                return None;
            }
            let item = &task.items[index];
            let (fixed, hint) = (item.fixed.map(i128::from), item.hint.map(i128::from));
            nodes.push(Node {
                size: item.size.into(),
                alignment: item.alignment.into(),
                fixed,
                hint,
                collisions,
                sag: 0,
                span: 1,
                twin: false,
            });
        }
        let mut conflicts = Self {
            items,
            nodes,
            slabs: Vec::new(),
            cliques: 0,
            play: None,
        };
        conflicts.measure_play(task);
        conflicts.find_twins(task);
        conflicts.add_sections(task);
        if task.concurrent.is_some() {
            conflicts.add_greedy_cliques(budget);
        }
        Some(conflicts)
    }

    fn measure_play(&mut self, task: &Task) {
        let lowest_support = |node: &Node| {
            node.collisions
                .iter()
                .map(|collision| collision.high)
                .min()
                .unwrap_or(i128::MAX)
        };
        if self.nodes.iter().all(|node| lowest_support(node) > 0) {
            return;
        }
        let alignments = task
            .items
            .iter()
            .filter(|item| item.fixed.is_none())
            .map(|item| item.alignment);
        let play = alignments
            .fold(1u64, |all, alignment| {
                (all / gcd(all, alignment)).saturating_mul(alignment)
            })
            .into();
        self.play = Some(play);
        for node in &mut self.nodes {
            node.sag = (play - 1).saturating_sub(lowest_support(node)).max(0);
        }
    }

    fn find_twins(&mut self, task: &Task) {
        for second in 1..self.nodes.len() {
            let first = second - 1;
            let others = |node: usize| {
                let collisions = self.nodes[node].collisions.iter();
                collisions
                    .filter(move |collision| collision.other != first && collision.other != second)
            };
            self.nodes[second].twin = self.play.is_none()
                && task.items[self.items[first]] == task.items[self.items[second]]
                && others(first).eq(others(second));
        }
    }

    fn add_sections(&mut self, task: &Task) {
        let pieces: Vec<_> = (self.items.iter().enumerate())
            .flat_map(|(node, &item)| task.items[item].occupied().map(move |piece| (node, piece)))
            .collect();
        let spans = sections(pieces.iter().map(|(_, piece)| (piece.lower, piece.upper)));
        for ((node, piece), [start, end]) in pieces.into_iter().zip(spans) {
            let cliques = start as usize..end as usize;
            self.cliques = self.cliques.max(cliques.end);
            self.nodes[node].span += cliques.len();
            self.slabs.push(Slab {
                node,
                from: piece.from.into(),
                size: (piece.to - piece.from).into(),
                cliques,
            });
        }
    }

    /// Streams make nodes collide that no section holds together. Grows a clique, largest first,
    /// around each node that is in none yet.
    fn add_greedy_cliques(&mut self, budget: &mut Budget) {
        let nodes = &self.nodes;
        let excluded = |node: usize| {
            let whole =
                move |c: &&Collision| c.low == -nodes[node].size && c.high == nodes[c.other].size;
            nodes[node]
                .collisions
                .iter()
                .filter(whole)
                .map(|collision| collision.other)
        };
        let mut by_size: Vec<usize> = (0..nodes.len()).collect();
        by_size.sort_by_key(|&node| -nodes[node].size);
        let mut latest_slab: Vec<Option<usize>> = vec![None; nodes.len()];
        for seed in 0..nodes.len() {
            if latest_slab[seed].is_some() {
                continue;
            }
            // Per node, how many members it excludes, counted while that is all of them.
            let (mut agreed, mut members) = (vec![0; nodes.len()], 0);
            for &node in [seed].iter().chain(&by_size) {
                if agreed[node] != members {
                    continue;
                }
                budget.spend(4 * nodes[node].collisions.len() as u64);
                excluded(node)
                    .for_each(|other| agreed[other] += usize::from(agreed[other] == members));
                members += 1;
                match latest_slab[node].map(|slab| &mut self.slabs[slab].cliques) {
                    Some(cliques) if cliques.end == self.cliques => cliques.end += 1,
                    _ => {
                        latest_slab[node] = Some(self.slabs.len());
                        self.slabs.push(Slab {
                            node,
                            from: 0,
                            size: nodes[node].size,
                            cliques: self.cliques..self.cliques + 1,
                        });
                    }
                }
            }
            self.cliques += 1;
            if !budget.afford(2 * nodes.len() as u64) {
                return;
            }
        }
    }
}

impl Component for Conflicts {
    fn items(&self) -> &[usize] {
        &self.items
    }

    fn descent_work(&self) -> Option<u64> {
        Some(10 * self.nodes.len() as u64 * self.slabs.len() as u64)
    }

    fn engine(&self, style: Style, seed: u64) -> Box<dyn Engine + '_> {
        Box::new(Descent::new(self, style, seed))
    }
}
