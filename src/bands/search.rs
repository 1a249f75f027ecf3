//! The stages worth having, for every size of arena.
//!
//! A limit on the live bytes falls step by step. Under each, every range of layers that helps gets
//! the fewest bands that fit, and dynamic programming covers the network with such stages and with
//! whole layers. It keeps the covers that no other beats in both persistent bytes and work.

use super::measure::{Bands, Meter};
use super::stage::{Design, Form, Trimming, Wiring};
use super::{Cost, Network, Window};
use std::ops::Range;
use std::rc::Rc;

const MAX_LAYERS: usize = 2048;
const MAX_STAGE_LAYERS: usize = 40;
/// How many covers of each prefix of the network are kept.
const MAX_COVERS: usize = 10;
/// Each limit is lower than the last by this fraction of it.
const LIMIT_STEP: u64 = 40;
/// How many layers may be followed through a band, in all: about two seconds.
const MAX_WORK: u64 = 40_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stage {
    pub(super) design: Design,
    pub(super) bands: Bands,
    /// What is live before it starts.
    held_bytes: u64,
}

impl Stage {
    pub fn layers(&self) -> Range<usize> {
        self.design.layers.clone()
    }

    pub fn band_count(&self) -> usize {
        self.bands.rows.len()
    }

    /// The same from the last rows to the first, if that adds no band and stays within `peak`.
    ///
    /// A stage frees its input from one end while its result grows from the same end, so they suit
    /// opposite ends of the arena. The next stage finds its input at the other end.
    pub fn reversed(&self, network: &Network, peak: u64) -> Option<Self> {
        let wiring = Wiring::new(network, &self.design)?;
        let mut meter = Meter::new(&wiring, self.held_bytes, true);
        let bands = meter
            .fit(peak)
            .filter(|bands| bands.rows.len() <= self.band_count() + 1)?;
        let bands = evened(&mut meter, bands);
        Some(Self {
            bands,
            ..self.clone()
        })
    }
}

/// Stages in the order of their layers, and estimates for the network that has them.
pub struct Banding {
    pub stages: Vec<Rc<Stage>>,
    pub peak: u64,
    pub arena_bytes: u64,
    pub added_work: i64,
}

/// Lowers the peak as far as it goes without another band, which evens out their heights.
fn evened(meter: &mut Meter<'_>, mut bands: Bands) -> Bands {
    let mut too_low = bands.peak / 2;
    while bands.peak - too_low > 1 + bands.peak / 512 {
        let limit = too_low.midpoint(bands.peak);
        match meter
            .fit(limit)
            .filter(|lower| lower.rows.len() <= bands.rows.len())
        {
            Some(lower) => bands = lower,
            None => too_low = limit,
        }
    }
    bands
}

/// A design, and what is known of it from higher limits.
struct Candidate {
    design: Design,
    /// The most that any of its layers needs whole.
    live_bytes: u64,
    stage: Option<Rc<Stage>>,
    is_evened: bool,
    is_exhausted: bool,
}

/// The layers before some point, with stages among them.
#[derive(Clone, Copy, Default)]
struct Cover {
    cost: Cost,
    /// The cover that it extends, among those that end where its last part starts.
    extends: usize,
    /// That part, unless it is one whole layer.
    candidate: Option<usize>,
}

struct Search<'n> {
    network: &'n Network,
    /// What is live before each layer, and at the end.
    held_bytes: Vec<u64>,
    /// In the order of their last layers.
    candidates: Vec<Candidate>,
    work: u64,
}

/// Bandings in no particular order, each with at least one stage.
pub fn search(network: &Network, is_cancelled: &dyn Fn() -> bool) -> Vec<Banding> {
    let mut bandings = Vec::<Banding>::new();
    if network.layers.len() > MAX_LAYERS {
        return bandings;
    }
    let mut search = Search {
        network,
        held_bytes: held_bytes(network),
        candidates: candidates(network),
        work: 0,
    };
    let mut limit = network
        .layers
        .iter()
        .map(|layer| layer.live_bytes)
        .max()
        .unwrap_or(0);
    let mut smallest = arena_bytes(network, Cost::default(), limit);
    let mut peak_of_smallest = limit;
    limit = limit.saturating_sub(1);
    while limit > 0 && search.work < MAX_WORK && !is_cancelled() {
        let covers = search.covers(limit, smallest);
        let found =
            (0..covers[network.layers.len()].len()).map(|last| search.banding(&covers, last));
        let found = Vec::from_iter(found);
        let Some(best) = found.iter().min_by_key(|banding| banding.arena_bytes) else {
            break;
        };
        // By then the bands cost far more than they save. Above that peak, the smallest was luck.
        if limit < peak_of_smallest && best.arena_bytes > smallest + smallest / 8 {
            break;
        }
        (smallest, peak_of_smallest) =
            (smallest, peak_of_smallest).min((best.arena_bytes, best.peak));
        let highest = found.iter().map(|banding| banding.peak).max().unwrap_or(0);
        limit = (limit - limit.div_ceil(LIMIT_STEP)).min(highest.saturating_sub(1));
        for banding in found {
            if bandings.iter().all(|known| known.stages != banding.stages) {
                bandings.push(banding);
            }
        }
    }
    bandings
}

fn arena_bytes(network: &Network, added: Cost, peak: u64) -> u64 {
    let cost = network.cost + added;
    (cost.persistent + cost.preparing.max(peak as i64)) as u64
}

fn held_bytes(network: &Network) -> Vec<u64> {
    let mut held = vec![0; network.layers.len() + 1];
    for value in network.values.iter().filter(|value| value.bytes > 0) {
        let layers = held
            .iter_mut()
            .take(value.awaits.end)
            .skip(value.awaits.start);
        layers.for_each(|bytes| *bytes += value.bytes);
    }
    // Values that share bytes were counted twice.
    for (held, layer) in held.iter_mut().zip(&network.layers) {
        *held = layer.live_bytes.min(*held);
    }
    held
}

fn candidates(network: &Network) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    let cuts = (1..)
        .zip(&network.layers)
        .flat_map(|(end, layer)| layer.cuts.iter().map(move |cut| (end, cut.axis)));
    for (end, axis) in cuts {
        for first in (0..end).rev().take(MAX_STAGE_LAYERS) {
            let design = |trimming, keeps_rows| Design {
                layers: first..end,
                axis,
                trimming,
                keeps_rows,
            };
            let mut forms = Vec::<Vec<Form>>::new();
            for trimming in [Trimming::None, Trimming::Cheap, Trimming::All] {
                let Some(wiring) = Wiring::new(network, &design(trimming, false)) else {
                    break;
                };
                let own = Vec::from_iter(wiring.members.iter().map(|member| member.form));
                if forms.contains(&own) {
                    continue;
                }
                forms.push(own);
                let overlaps = wiring.members.iter().any(|member| {
                    let Window { size, stride, .. } = member.cut.window;
                    size > stride && member.reads.iter().any(|&slot| slot < wiring.members.len())
                });
                // Unless rows can be kept where they lie, all of the band before stays live.
                let made = &wiring.slots[..wiring.members.len()];
                let may_keep = overlaps
                    && network.sharing.is_some()
                    && made.iter().all(|slot| slot.is_contiguous);
                let layers = wiring.members.iter().map(|member| member.layer.live_bytes);
                let live_bytes = layers.max().unwrap_or(0);
                candidates.extend(
                    [false, true]
                        .into_iter()
                        .filter(|&keeps| may_keep || !keeps)
                        .map(|keeps| {
                            let design = design(trimming, keeps);
                            Candidate {
                                design,
                                live_bytes,
                                stage: None,
                                is_evened: false,
                                is_exhausted: false,
                            }
                        }),
                );
            }
            if forms.is_empty() {
                break;
            }
        }
    }
    candidates
}

impl Search<'_> {
    /// For each prefix of the layers, its best covers within `limit`.
    fn covers(&mut self, limit: u64, smallest: u64) -> Vec<Vec<Cover>> {
        let mut covers = vec![vec![Cover::default()]];
        let mut index = 0;
        for (last, layer) in self.network.layers.iter().enumerate() {
            let mut found = Vec::new();
            let mut extend = |first: usize, cost: Cost, candidate| {
                let earlier = covers[first].iter().enumerate();
                found.extend(earlier.map(|(extends, cover)| Cover {
                    cost: cover.cost + cost,
                    extends,
                    candidate,
                }));
            };
            if layer.live_bytes <= limit {
                extend(last, Cost::default(), None);
            }
            while let Some(candidate) = self
                .candidates
                .get(index)
                .filter(|next| next.design.layers.end == last + 1)
            {
                let first = candidate.design.layers.start;
                if !covers[first].is_empty()
                    && let Some(cost) = self.cost_within(index, limit, smallest)
                {
                    extend(first, cost, Some(index));
                }
                index += 1;
            }
            covers.push(frontier(found));
        }
        covers
    }

    /// What a candidate costs within `limit`, unless it cannot help there.
    fn cost_within(&mut self, index: usize, limit: u64, smallest: u64) -> Option<Cost> {
        let (network, candidate) = (self.network, &mut self.candidates[index]);
        let Range { start, end } = candidate.design.layers;
        let held = &self.held_bytes;
        // A layer at an end that fits whole is better left out, unless that end is the narrower.
        let is_spare = |layer: usize, outer: usize, inner: usize| {
            network.layers[layer].live_bytes <= limit && held[inner] <= held[outer]
        };
        if candidate.is_exhausted
            || candidate.live_bytes <= limit
            || held[start].max(held[end]) > limit
            || is_spare(start, start, start + 1)
            || is_spare(end - 1, end, end - 1)
        {
            return None;
        }
        if candidate
            .stage
            .as_ref()
            .is_none_or(|stage| stage.bands.peak > limit)
        {
            let wiring = Wiring::new(network, &candidate.design)?;
            let mut meter = Meter::new(&wiring, held[start], false);
            let bands = meter
                .fit(limit)
                .filter(|bands| arena_bytes(network, bands.cost, 0) < smallest + smallest / 8);
            self.work += meter.work + wiring.members.len() as u64;
            let design = candidate.design.clone();
            candidate.stage = bands.map(|bands| {
                Rc::new(Stage {
                    design,
                    bands,
                    held_bytes: held[start],
                })
            });
            (candidate.is_evened, candidate.is_exhausted) = (false, candidate.stage.is_none());
        }
        Some(candidate.stage.as_ref()?.bands.cost)
    }

    fn banding(&mut self, covers: &[Vec<Cover>], mut index: usize) -> Banding {
        let (network, mut stages, mut peak, mut cost) =
            (self.network, Vec::new(), 0, Cost::default());
        let mut end = network.layers.len();
        while end > 0 {
            let cover = covers[end][index];
            index = cover.extends;
            let Some(stage) = cover
                .candidate
                .and_then(|candidate| self.evened_stage(candidate))
            else {
                end -= 1;
                peak = network.layers[end].live_bytes.max(peak);
                continue;
            };
            (end, peak, cost) = (
                stage.design.layers.start,
                peak.max(stage.bands.peak),
                cost + stage.bands.cost,
            );
            stages.push(stage);
        }
        stages.reverse();
        Banding {
            stages,
            peak,
            arena_bytes: arena_bytes(network, cost, peak),
            added_work: cost.work,
        }
    }

    fn evened_stage(&mut self, index: usize) -> Option<Rc<Stage>> {
        let candidate = &mut self.candidates[index];
        let stage = candidate.stage.as_mut()?;
        if !std::mem::replace(&mut candidate.is_evened, true) {
            let wiring = Wiring::new(self.network, &candidate.design)?;
            let mut meter = Meter::new(&wiring, stage.held_bytes, false);
            Rc::make_mut(stage).bands = evened(&mut meter, stage.bands.clone());
            self.work += meter.work;
        }
        Some(stage.clone())
    }
}

/// The covers that no other beats in both respects, thinned evenly to [`MAX_COVERS`].
fn frontier(mut covers: Vec<Cover>) -> Vec<Cover> {
    covers.sort_by_key(|cover| (cover.cost.persistent, cover.cost.work));
    covers.dedup_by(|later, kept| later.cost.work >= kept.cost.work);
    match covers.len() {
        ..=MAX_COVERS => covers,
        count => (0..MAX_COVERS)
            .map(|nth| covers[nth * (count - 1) / (MAX_COVERS - 1)])
            .collect(),
    }
}
