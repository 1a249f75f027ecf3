//! Order among the steps of a few streams, as vector clocks.
//!
//! The steps are dealt into chains, in each of which every step precedes the next. A step's
//! ancestors are then a prefix of each chain and its descendants a suffix, so two numbers per
//! chain say all about it. Laid end to end, the chains give each step a *slot*.

use super::Ends;
use crate::StepGraph;
use alloc::{vec, vec::Vec};
use core::ops::Range;

/// The numbers of chains that are tried in turn.
const WIDTHS: [usize; 5] = [4, 8, 16, 32, 64];
/// The most steps times chains, at eight bytes each.
const MOST_ENTRIES: usize = 1 << 26;

/// Where a step is among the chains.
#[derive(Clone, Copy)]
struct Link {
    chain: u32,
    position: u32,
}

#[derive(Clone)]
pub(crate) struct Clocks {
    /// The steps of each chain, ascending.
    chains: Vec<Vec<u32>>,
    /// The slot of each chain's first step.
    starts: Vec<u32>,
    links: Vec<Link>,
    /// The length of a row below.
    width: usize,
    /// A row per step: how many steps of each chain precede it.
    before: Vec<u32>,
    /// A row per step: how many steps of each chain do not follow it.
    not_after: Vec<u32>,
}

impl Clocks {
    /// `None` if the steps need too many chains.
    pub fn new(steps: &StepGraph) -> Option<Self> {
        let count = steps.count() as usize;
        let mut latest_before = vec![None; count];
        for &(from, to) in steps.edges() {
            latest_before[to as usize] = Some(from);
        }
        let mut heirs = vec![0; count];
        for (latest, step) in latest_before.into_iter().zip(0..) {
            latest.inspect(|&latest| heirs[latest as usize] = step);
        }
        let mut widths = WIDTHS.into_iter().filter(|w| w * count <= MOST_ENTRIES);
        let mut clocks = widths.find_map(|width| Self::deal(steps, &heirs, width))?;
        clocks.look_ahead(steps);
        Some(clocks)
    }

    /// Appends each step to a chain whose end precedes it. Any such choice is right. Few chains
    /// come of taking the latest end, unless it has an heir to come: a step whose latest
    /// predecessor it is, which is likely the next on its stream.
    fn deal(steps: &StepGraph, heirs: &[u32], width: usize) -> Option<Self> {
        let (mut chains, mut links) = (Vec::<Vec<u32>>::new(), Vec::with_capacity(heirs.len()));
        let (mut before, mut edges) = (
            vec![0; heirs.len() * width],
            steps.edges().iter().peekable(),
        );
        for step in 0..steps.count() {
            let (done, ahead) = before.split_at_mut((step as usize + 1) * width);
            let row = &done[step as usize * width..];
            let merit = |&chain: &usize| {
                let end = chains[chain].last();
                end.map(|&end| (heirs[end as usize] <= step, end))
            };
            let open = (0..chains.len()).filter(|&chain| row[chain] == chains[chain].len() as u32);
            let chain = open.max_by_key(merit).unwrap_or(chains.len());
            if chain == width {
                return None;
            } else if chain == chains.len() {
                chains.push(Vec::new());
            }
            let position = chains[chain].len() as u32;
            chains[chain].push(step);
            links.push(Link {
                chain: chain as u32,
                position,
            });
            while let Some(&(_, to)) = edges.next_if(|edge| edge.0 == step) {
                let theirs = &mut ahead[(to - step - 1) as usize * width..][..width];
                for (theirs, &ours) in theirs.iter_mut().zip(row) {
                    *theirs = ours.max(*theirs);
                }
                theirs[chain] = position + 1;
            }
        }
        let starts = chains.iter().scan(0, |slot, chain| {
            Some(core::mem::replace(slot, *slot + chain.len() as u32))
        });
        Some(Self {
            starts: starts.collect(),
            chains,
            links,
            width,
            before,
            not_after: Vec::new(),
        })
    }

    fn look_ahead(&mut self, steps: &StepGraph) {
        let mut lengths: Vec<u32> = self.chains.iter().map(|c| c.len() as u32).collect();
        lengths.resize(self.width, 0);
        self.not_after = lengths.repeat(self.links.len());
        for &(from, to) in steps.edges().iter().rev() {
            let (earlier, later) = self.not_after.split_at_mut(to as usize * self.width);
            let ours = &mut earlier[from as usize * self.width..][..self.width];
            for (ours, &theirs) in ours.iter_mut().zip(later.iter()) {
                *ours = theirs.min(*ours);
            }
            let Link { chain, position } = self.links[to as usize];
            ours[chain as usize] = position.min(ours[chain as usize]);
        }
    }

    pub fn chains(&self) -> usize {
        self.chains.len()
    }

    pub fn slots(&self) -> usize {
        self.links.len()
    }

    pub fn slot(&self, step: u32) -> usize {
        let Link { chain, position } = self.links[step as usize];
        (self.starts[chain as usize] + position) as usize
    }

    #[inline]
    pub(super) fn precedes(&self, earlier: u32, later: u32) -> bool {
        let Link { chain, position } = self.links[earlier as usize];
        position < self.before[later as usize * self.width + chain as usize]
    }

    pub(super) fn horizon(&self, step: u32) -> u32 {
        let row = &self.not_after[step as usize * self.width..];
        let lasts = (self.chains.iter().zip(row))
            .filter_map(|(chain, &count)| chain[..count as usize].last());
        lasts.fold(step, |a, &b| a.max(b)) + 1
    }

    /// Each chain's first and last step within `life`, ascending. The others lie between those.
    pub(super) fn outermost(&self, life: Range<u32>) -> Vec<u32> {
        let mut steps = Vec::new();
        for chain in &self.chains {
            let [from, to] = [life.start, life.end].map(|end| chain.partition_point(|&s| s < end));
            steps.extend(
                chain[from..to]
                    .first()
                    .into_iter()
                    .chain(chain[from..to].last()),
            );
        }
        steps.sort_unstable();
        steps.dedup();
        steps
    }

    /// For each chain, the slots of the steps that neither precede all of a buffer's uses nor
    /// follow them all. No buffer that one of those steps uses can share its bytes.
    pub fn shadow<'a>(&'a self, ends: &'a Ends) -> impl Iterator<Item = Range<usize>> + 'a {
        self.starts.iter().enumerate().map(move |(chain, &start)| {
            let entry = |step: u32| step as usize * self.width + chain;
            let from = ends.first.iter().map(|&step| self.before[entry(step)]);
            let to = ends.last.iter().map(|&step| self.not_after[entry(step)]);
            (start + from.fold(u32::MAX, u32::min)) as usize
                ..(start + to.fold(0, u32::max)) as usize
        })
    }
}
