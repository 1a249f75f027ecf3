//! Which bytes are taken when, indexed to find the lowest offset that is free for a lifetime.
//!
//! The sections are grouped into *pages*, inside each of which few patches start or end. Such a
//! patch is listed there as a *scrap*. For whole pages, a segment tree holds merged ranges of
//! bytes, so pairs of buffers are never listed.

use super::taken::{Avoided, Scrap, Taken};
use alloc::{vec, vec::Vec};
use core::ops::Range;

/// The most starts and ends of patches inside a page.
const MOST_INSIDE: u32 = 64;

/// The bytes `from..to` of a buffer, in use over the sections `lower..upper`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patch {
    pub lower: u32,
    pub upper: u32,
    pub from: u64,
    pub to: u64,
}

struct Page {
    sections: Range<u32>,
    /// Its scraps so far, in order of offset. There is room after them for the rest.
    scraps: Range<usize>,
}

#[derive(Clone, Default)]
struct Node {
    /// Taken throughout this node's pages, by patches that do not cover its parent's.
    throughout: Taken,
    /// Those, and all that is recorded below this node or as a scrap in its pages.
    sometime: Taken,
}

pub(crate) struct Occupancy {
    page_of: Vec<u32>,
    pages: Vec<Page>,
    scraps: Vec<Scrap>,
    /// Node `n` has `2n` and `2n + 1` under it, and the later half are the pages.
    nodes: Vec<Node>,
    /// No node before this one has anything taken throughout.
    first_covered: usize,
}

/// The leaves of a patch: the first and the last that it meets, and those that it covers.
struct Leaves {
    outermost: [usize; 2],
    covered: Range<usize>,
}

impl Leaves {
    /// Visits, from the leaves up, the fewest nodes that make up the covered ones (with `true`) and
    /// each node that is met only in part. Where one such holds them all, `false` ends the walk.
    #[inline(always)]
    fn walk(self, mut visit: impl FnMut(usize, bool) -> bool) {
        let ([mut left, mut right], mut covered) = (self.outermost, self.covered);
        while left > 0 {
            if left != right && !covered.contains(&right) {
                visit(right, false);
            }
            if !covered.contains(&left) && !visit(left, false) && left == right {
                return;
            }
            if !covered.is_empty() && covered.start % 2 == 1 {
                visit(covered.start, true);
            }
            if !covered.is_empty() && covered.end % 2 == 1 {
                visit(covered.end - 1, true);
            }
            covered = covered.start.div_ceil(2)..covered.end / 2;
            (left, right) = (left / 2, right / 2);
        }
    }
}

impl Occupancy {
    /// Has room for one patch over each of the `spans` of sections.
    pub fn new(sections: u32, spans: impl Iterator<Item = (u32, u32)>) -> Self {
        let mut edges = vec![0; sections as usize + 1];
        for (lower, upper) in spans {
            edges[lower as usize] += 1;
            edges[upper as usize] += 1;
        }
        let (mut pages, mut inside, mut room) = (Vec::<Page>::new(), 0, 0);
        let page_of = (0..sections).zip(edges).map(|(section, edges)| {
            match pages.last_mut() {
                Some(page) if inside + edges <= MOST_INSIDE => {
                    page.sections.end = section + 1;
                    (inside, room) = (inside + edges, room + edges as usize);
                }
                _ => {
                    let (sections, scraps) = (section..section + 1, room..room);
                    pages.push(Page { sections, scraps });
                    inside = 0;
                }
            }
            pages.len() as u32 - 1
        });
        Self {
            page_of: page_of.collect(),
            scraps: vec![Scrap::default(); room],
            nodes: vec![Node::default(); 2 * pages.len().next_power_of_two()],
            pages,
            first_covered: usize::MAX,
        }
    }

    #[inline(always)]
    fn leaves(&self, patch: &Patch) -> Leaves {
        let [first, last] =
            [patch.lower, patch.upper - 1].map(|s| self.page_of[s as usize] as usize);
        let from = first + usize::from(self.pages[first].sections.start < patch.lower);
        let to = last + usize::from(self.pages[last].sections.end == patch.upper);
        let before = self.nodes.len() / 2;
        Leaves {
            outermost: [before + first, before + last],
            covered: before + from..before + to,
        }
    }

    /// Each of `patches` must be over one of the spans given to [`new`](Self::new), once only.
    pub fn occupy(&mut self, patches: &[Patch], offset: u64) {
        let before = self.nodes.len() / 2;
        for patch in patches {
            let (start, end) = (offset + patch.from, offset + patch.to);
            self.leaves(patch).walk(|node, covered| {
                if covered {
                    self.nodes[node].throughout.add(start, end);
                    self.first_covered = self.first_covered.min(node);
                } else if let Some(page) = node.checked_sub(before) {
                    self.pages[page].scraps.end += 1;
                    let listed = self.pages[page].scraps.clone();
                    let next = self.pages.get(page + 1);
                    debug_assert!(next.is_none_or(|next| listed.end <= next.scraps.start));
                    let scrap = Scrap {
                        start,
                        end,
                        lower: patch.lower,
                        upper: patch.upper,
                    };
                    scrap.insert(&mut self.scraps[listed]);
                }
                // A node holds all that those below it do, so bytes that it has, those above have.
                self.nodes[node].sometime.add(start, end)
            });
        }
    }

    /// All that is taken during any of `patches`.
    #[inline]
    pub fn gather<'a>(&'a self, patches: &[Patch], avoided: &mut Avoided<'a>) {
        let before = self.nodes.len() / 2;
        for patch in patches {
            self.leaves(patch).walk(|node, covered| {
                let Node {
                    throughout,
                    sometime,
                } = &self.nodes[node];
                avoided.add(if covered { sometime } else { throughout }, patch);
                if !covered && node >= before {
                    let listed = self.pages[node - before].scraps.clone();
                    avoided.add_scraps(&self.scraps[listed], patch);
                }
                node / 2 >= self.first_covered
            });
        }
    }

    /// The lowest aligned offset from `least` up at which all `patches` are free.
    pub fn lowest(&self, patches: &[Patch], alignment: u64, least: u64, work: &mut u64) -> u64 {
        let mut avoided = Avoided::default();
        self.gather(patches, &mut avoided);
        avoided.lowest(alignment, least, work)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::Random;

    /// From one page to a page for each section, with patches of all lengths.
    #[test]
    fn the_lowest_offset_is_that_of_trying_each_in_turn() {
        let mut random = Random(3);
        for (sections, count) in [(1, 40), (50, 20), (4, 400), (37, 400), (1_500, 700)] {
            let patch = |_| {
                let (lower, from) = (random.below(sections), random.next() % 3);
                let longest = (sections - lower).min(1 << random.below(12));
                Patch {
                    lower: lower as u32,
                    upper: (lower + 1 + random.below(longest)) as u32,
                    from,
                    to: from + 1 + random.next() % 6,
                }
            };
            let patches = Vec::from_iter((0..count).map(patch));
            let spans = patches.iter().map(|patch| (patch.lower, patch.upper));
            let mut occupancy = Occupancy::new(sections as u32, spans);
            let mut placed = Vec::<(Patch, u64)>::new();
            for new in patches {
                let (alignment, least) = (1 + random.next() % 3, random.next() % 9);
                let is_free = |offset: u64| {
                    placed.iter().all(|(old, at)| {
                        let apart = old.upper <= new.lower || new.upper <= old.lower;
                        apart
                            || at + old.to <= offset + new.from
                            || offset + new.to <= at + old.from
                    })
                };
                let expected = (least..).find(|&offset| offset % alignment == 0 && is_free(offset));
                let offset = occupancy.lowest(&[new], alignment, least, &mut 0);
                assert_eq!(Some(offset), expected);
                occupancy.occupy(&[new], offset);
                placed.push((new, offset));
            }
        }
    }
}
