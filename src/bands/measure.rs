//! The peak and the cost of a stage, and the fewest bands that keep it under a limit.
//!
//! The peak assumes what placement can do: a slice lies inside its source, which is freed as its
//! rows are read, and a band of the result is made in its final place.

use super::stage::{Band, Form, Slot, Wiring, common};
use super::{Cost, Rows};

/// More bands than this never repay their operators.
pub const MAX_BANDS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bands {
    /// In the order in which they run.
    pub rows: Vec<Rows>,
    pub peak: u64,
    /// Beyond that of the whole layers.
    pub cost: Cost,
}

pub struct Meter<'w> {
    wiring: &'w Wiring<'w>,
    /// Whether the last rows come first.
    reversed: bool,
    /// What is live throughout, and is none of the stage's business.
    passing_bytes: u64,
    /// Bands start at multiples of this.
    step: u32,
    /// Whether the bands of the result are made inside it.
    joins_freely: bool,
    earlier: Band,
    band: Band,
    next: Band,
    /// For each slot, the bytes that it has now, and the rows that its tensor holds.
    held: Vec<(u64, Rows)>,
    /// How many members were followed through a band.
    pub work: u64,
}

fn bytes(slot: &Slot, rows: &Rows) -> u64 {
    slot.row_bytes * rows.len() as u64
}

impl<'w> Meter<'w> {
    /// `held_bytes` are live before the stage starts.
    pub fn new(wiring: &'w Wiring<'w>, held_bytes: u64, reversed: bool) -> Self {
        let inputs = wiring.slots[wiring.members.len()..].iter();
        let result = wiring.result();
        let aligned = wiring
            .network
            .sharing
            .filter(|_| result.is_contiguous)
            .and_then(|alignment| {
                (1..result.extent.min(alignment as u32 + 1))
                    .find(|&rows| (u64::from(rows) * result.row_bytes).is_multiple_of(alignment))
            });
        // Vector kernels are fastest on channels in fours.
        let loose = if result.is_contiguous || result.extent < 16 {
            1
        } else {
            4
        };
        Self {
            wiring,
            reversed,
            passing_bytes: held_bytes
                .saturating_sub(inputs.map(|slot| bytes(slot, &(0..slot.extent))).sum()),
            step: aligned.unwrap_or(loose),
            joins_freely: aligned.is_some(),
            earlier: Band::default(),
            band: Band::default(),
            next: Band::default(),
            held: Vec::new(),
            work: 0,
        }
    }

    /// Makes each band in turn as tall as the limit allows.
    pub fn fit(&mut self, limit: u64) -> Option<Bands> {
        let (wiring, result) = (self.wiring, self.wiring.result());
        let steps = result.extent.div_ceil(self.step);
        let whole = wiring.members.iter().map(|member| member.layer.cost);
        let mut bands = Bands {
            rows: Vec::new(),
            peak: 0,
            cost: whole.fold(Cost::default(), |sum, cost| sum - cost),
        };
        self.earlier = Band::default();
        let (mut done, mut height) = (0, 1);
        while done < steps {
            // Heights change little from band to band, so the search starts from the last one.
            let left = steps - done;
            let (mut fits, mut fails, mut jump) = (0, left + 1, 1);
            let mut trial = left;
            while fails - fits > 1 {
                let is_within = self
                    .measure(done, done + trial)
                    .is_some_and(|(peak, _)| peak <= limit);
                *(if is_within { &mut fits } else { &mut fails }) = trial;
                trial = match (fits, fails) {
                    (0, _) if trial == left => height,
                    (0, _) => trial / 2,
                    _ if fails == left => fits + jump,
                    _ => fits.midpoint(fails),
                };
                trial = trial.min(fails - 1).max(fits + 1);
                jump = if fits > 0 { jump * 2 } else { 1 };
            }
            if fits == 0 || bands.rows.len() == MAX_BANDS {
                return None;
            }
            let (peak, cost) = self.measure(done, done + fits)?;
            bands.rows.push(self.rows(done, done + fits));
            (bands.peak, bands.cost) = (bands.peak.max(peak), bands.cost + cost);
            std::mem::swap(&mut self.earlier, &mut self.band);
            (done, height) = (done + fits, fits);
            if done < steps && !self.joins_freely && self.copied_join_bytes() > limit {
                return None;
            }
        }
        let joins = (bands.rows.len() - 1).div_ceil(wiring.network.most_parts - 1);
        if joins > 0 {
            let moved = bytes(result, &(0..result.extent)) * joins.min(2) as u64;
            bands.cost += wiring.network.join.times(joins as i64) + Cost::of_moving(moved);
            if !self.joins_freely {
                bands.peak = bands.peak.max(self.copied_join_bytes());
            }
        }
        Some(bands)
    }

    fn copied_join_bytes(&self) -> u64 {
        let slots = self.wiring.slots[self.wiring.members.len()..].iter();
        let lasting = slots
            .filter(|slot| slot.outlasts)
            .chain([self.wiring.result(); 2]);
        self.passing_bytes
            + lasting
                .map(|slot| bytes(slot, &(0..slot.extent)))
                .sum::<u64>()
    }

    /// The result's rows between two counts of steps done.
    fn rows(&self, from: u32, to: u32) -> Rows {
        let extent = self.wiring.result().extent;
        let steps = extent.div_ceil(self.step);
        let (from, to) = if self.reversed {
            (steps - to, steps - from)
        } else {
            (from, to)
        };
        (from * self.step).min(extent)..(to * self.step).min(extent)
    }

    fn lies_inside(&self, slot: &Slot, rows_before: u32) -> bool {
        let offset = u64::from(rows_before) * slot.row_bytes;
        slot.is_contiguous
            && self
                .wiring
                .network
                .sharing
                .is_some_and(|alignment| offset.is_multiple_of(alignment))
    }

    /// The rows of an input of the stage that are live if `band` is the next to read it.
    fn unread(&self, index: usize, band: Option<&Band>) -> Rows {
        let slot = &self.wiring.slots[index];
        match band.map(|band| &band.needs[index]) {
            _ if slot.outlasts => 0..slot.extent,
            None => 0..0,
            Some(_) if !self.lies_inside(slot, 0) => 0..slot.extent,
            Some(needs) if needs.is_empty() => common(&self.band.needs[index], &(0..slot.extent)),
            Some(needs) if self.reversed => 0..needs.end,
            Some(needs) => needs.start..slot.extent,
        }
    }

    /// The rows of a slot that outlive this band.
    fn retained(&self, slot: usize, is_last: bool) -> Rows {
        match (slot < self.wiring.members.len(), is_last) {
            (true, true) => 0..0,
            (true, false) => self.wiring.kept(slot, &self.next, &self.band),
            (false, _) => self.unread(slot, (!is_last).then_some(&self.next)),
        }
    }

    fn measure(&mut self, from: u32, to: u32) -> Option<(u64, Cost)> {
        let (wiring, network) = (self.wiring, self.wiring.network);
        let (slots, count) = (&wiring.slots, wiring.members.len());
        let is_last = to == wiring.result().extent.div_ceil(self.step);
        self.work += count as u64;
        if !wiring.trace(self.rows(from, to), &self.earlier, &mut self.band) {
            return None;
        }
        if !is_last {
            // Whether the next band can be this small is not the question.
            wiring.trace(self.rows(to, to + 1), &self.band, &mut self.next);
        }
        let mut held = std::mem::take(&mut self.held);
        held.clear();
        held.extend(slots.iter().enumerate().map(|(index, slot)| {
            let (live, rows) = match index < count {
                true => (
                    wiring.kept(index, &self.band, &self.earlier),
                    self.band.needs[index].clone(),
                ),
                false if from == 0 => (0..slot.extent, 0..slot.extent),
                false => (self.unread(index, Some(&self.band)), 0..slot.extent),
            };
            (bytes(slot, &live), rows)
        }));
        let done = bytes(wiring.result(), &self.rows(0, from));
        let mut live = self.passing_bytes + done + held.iter().map(|(bytes, _)| bytes).sum::<u64>();
        let (mut peak, mut cost) = (live, Cost::default());

        for (position, (member, run)) in wiring.members.iter().zip(&self.band.runs).enumerate() {
            let (slot, is_result) = (&slots[position], position + 1 == count);
            let mut written = bytes(slot, &run.writes);
            // What the member reads from copies, and what it is the last to read.
            let (mut copied, mut freed, mut overwrites) = (0, 0, false);
            for &index in &member.reads {
                let (input, rows) = (&slots[index], wiring.rows_read(index, run));
                let is_sliced = written > 0 && rows != held[index].1;
                if is_sliced {
                    cost += network.slice + Cost::of_moving(bytes(input, &rows));
                    if !self.lies_inside(input, rows.start - held[index].1.start) {
                        copied += bytes(input, &rows);
                    }
                }
                if input.last_reader == position {
                    let retained = self.retained(index, is_last);
                    freed += held[index].0.saturating_sub(bytes(input, &retained));
                    held[index].0 = held[index].0.min(bytes(input, &retained));
                    overwrites |= bytes(input, &rows) == written
                        && common(&rows, &retained).is_empty()
                        && !(is_result && is_sliced);
                }
            }
            let mut reading = copied + freed;
            live -= freed;
            if let Form::Padded(copy) = member.form
                && written > 0
                && (copy.always || run.margins != [0; 2])
            {
                let padded = copy.row_bytes
                    * (run.reads.len() as u64 + u64::from(run.margins[0] + run.margins[1]));
                peak = peak.max(live + reading + padded);
                cost += network.pad + Cost::of_moving(padded);
                reading = padded;
            }
            let in_place = overwrites && member.layer.overwrites && network.sharing.is_some();
            peak = peak.max(
                live + reading + member.layer.scratch_bytes + if in_place { 0 } else { written },
            );
            if written > 0 {
                cost += member.cut.for_each_band
                    + member.cut.for_each_row.times(run.writes.len() as i64);
                if member.form == Form::Trimmed {
                    cost.work += member.cut.implicit_work * run.writes.len() as i64;
                }
            }

            // Rows that were kept, and a band of the result, are joined with others.
            let (kept, made) = (held[position].0, bytes(slot, &run.makes));
            if kept > 0 || is_result {
                let is_trimmed = run.writes != run.makes;
                let rows_before = run
                    .makes
                    .start
                    .saturating_sub(self.band.needs[position].start);
                let is_copied = is_trimmed || (kept > 0 && !self.lies_inside(slot, rows_before));
                peak = peak.max(live + written + kept + if is_copied { made } else { 0 });
                let slices = i64::from(is_trimmed) + i64::from(kept > 0);
                let joins = i64::from(kept > 0 && made > 0);
                cost += network.slice.times(slices)
                    + network.join.times(joins)
                    + Cost::of_moving(2 * kept + made);
                written = made;
            } else {
                held[position].1 = run.writes.clone();
            }
            live += written;
            held[position].0 += written;
        }
        self.held = held;
        Some((peak, cost))
    }
}
