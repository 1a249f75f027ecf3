//! Turning a stage into operators.

use super::stage::{Band, Form, Wiring};
use super::{Network, Rows, Stage};

/// How a band of a layer comes by its margins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edges {
    /// It needs none.
    Bare,
    /// The layer pads its input as it would the whole one.
    Implicit,
    /// So many rows go before and after the input, and the other axes get their usual margins.
    Margins([u32; 2]),
}

/// A host's side of the rewrite. Each call adds what makes a piece: some rows of a value.
pub trait Emitter {
    type Piece: Copy;

    /// A value that is there before the stage, or that the stage makes.
    fn whole(&mut self, value: usize) -> Self::Piece;
    /// A piece that is not yet written.
    fn piece(&mut self, value: usize, axis: usize, rows: Rows) -> Self::Piece;
    /// Fills `to` from `from`, whose first `skipped` rows it leaves out.
    fn slice(&mut self, from: Self::Piece, axis: usize, skipped: u32, to: Self::Piece);
    fn join(&mut self, parts: &[Self::Piece], axis: usize, to: Self::Piece);
    /// Runs a layer on a piece for each of the reads of its cut along `axis`, to make `rows`.
    fn run(
        &mut self,
        layer: usize,
        axis: usize,
        inputs: &[Self::Piece],
        edges: Edges,
        rows: Rows,
        to: Self::Piece,
    );
}

#[derive(Clone)]
struct Held<P> {
    piece: P,
    rows: Rows,
}

struct Emission<'e, E> {
    wiring: &'e Wiring<'e>,
    emitter: &'e mut E,
}

impl Stage {
    pub fn emit<E: Emitter>(&self, network: &Network, emitter: &mut E) {
        let wiring = &Wiring::new(network, &self.design).expect("the search wired it");
        let count = wiring.members.len();
        let mut held = vec![None; count];
        held.extend(wiring.slots[count..].iter().map(|slot| {
            Some(Held {
                piece: emitter.whole(slot.value),
                rows: 0..slot.extent,
            })
        }));
        let mut emission = Emission { wiring, emitter };
        let (mut earlier, mut band, mut parts) = (Band::default(), Band::default(), Vec::new());
        for rows in &self.bands.rows {
            let is_traced = wiring.trace(rows.clone(), &earlier, &mut band);
            debug_assert!(is_traced);
            for position in 0..count {
                emission.member(position, &band, &earlier, &mut held);
            }
            parts.extend(
                held[count - 1]
                    .take()
                    .map(|part| emission.narrowed(count - 1, &part, rows)),
            );
            std::mem::swap(&mut earlier, &mut band);
        }
        parts.sort_by_key(|part| part.rows.start);
        emission.joined(count - 1, parts);
    }
}

impl<E: Emitter> Emission<'_, E> {
    fn axis(&self, slot: usize) -> usize {
        self.wiring.slots[slot].axis.unwrap_or(0)
    }

    fn new_piece(&mut self, slot: usize, rows: Rows) -> Held<E::Piece> {
        let (result, value) = (self.wiring.result(), self.wiring.slots[slot].value);
        let is_all = value == result.value && rows == (0..result.extent);
        let piece = match is_all {
            true => self.emitter.whole(value),
            false => self.emitter.piece(value, self.axis(slot), rows.clone()),
        };
        Held { piece, rows }
    }

    fn narrowed(&mut self, slot: usize, from: &Held<E::Piece>, rows: &Rows) -> Held<E::Piece> {
        debug_assert!(from.rows.start <= rows.start && rows.end <= from.rows.end);
        if *rows == from.rows {
            return from.clone();
        }
        let to = self.new_piece(slot, rows.clone());
        self.emitter.slice(
            from.piece,
            self.axis(slot),
            rows.start - from.rows.start,
            to.piece,
        );
        to
    }

    /// Joins parts that are in order, as few at a time as the host demands.
    fn joined(&mut self, slot: usize, mut parts: Vec<Held<E::Piece>>) -> Held<E::Piece> {
        let (most, mut first) = (self.wiring.network.most_parts, 0);
        while parts.len() > 1 {
            // The last join must be left with no more than it can take, and need not have fewer.
            let count = if parts.len() <= most {
                parts.len()
            } else {
                most.min(parts.len() - most + 1)
            };
            first = if first + count > parts.len() {
                0
            } else {
                first
            };
            let group = &parts[first..first + count];
            let to = self.new_piece(slot, group[0].rows.start..group[count - 1].rows.end);
            let pieces = Vec::from_iter(group.iter().map(|part| part.piece));
            self.emitter.join(&pieces, self.axis(slot), to.piece);
            parts.splice(first..first + count, [to]);
            first += 1;
        }
        parts.swap_remove(0)
    }

    /// Leaves a piece with all the rows that the band needs of what a member makes.
    fn member(
        &mut self,
        position: usize,
        band: &Band,
        earlier: &Band,
        held: &mut [Option<Held<E::Piece>>],
    ) {
        let wiring = self.wiring;
        let (member, run) = (&wiring.members[position], &band.runs[position]);
        if run.makes.is_empty() {
            return;
        }
        let inputs = Vec::from_iter(member.reads.iter().map(|&slot| {
            let from = held[slot].as_ref().expect("its writer ran for these rows");
            self.narrowed(slot, from, &wiring.rows_read(slot, run))
                .piece
        }));
        let edges = match member.form {
            Form::Trimmed => Edges::Implicit,
            Form::Own => Edges::Margins(run.margins),
            Form::Padded(copy) if copy.always || run.margins != [0; 2] => {
                Edges::Margins(run.margins)
            }
            Form::Bare | Form::Padded(_) => Edges::Bare,
        };
        let mut made = match run.writes == run.makes {
            true => self.new_piece(position, run.writes.clone()),
            false => {
                let (value, rows) = (wiring.slots[position].value, run.writes.clone());
                Held {
                    piece: self.emitter.piece(value, member.cut.axis, rows.clone()),
                    rows,
                }
            }
        };
        let layer = wiring.first_layer + position;
        (self.emitter).run(
            layer,
            member.cut.axis,
            &inputs,
            edges,
            run.writes.clone(),
            made.piece,
        );
        let kept = wiring.kept(position, band, earlier);
        if let Some(before) = held[position].as_ref().filter(|_| !kept.is_empty()) {
            let mut parts = vec![
                self.narrowed(position, &made, &run.makes),
                self.narrowed(position, before, &kept),
            ];
            parts.sort_by_key(|part| part.rows.start);
            made = self.joined(position, parts);
        }
        held[position] = Some(made);
    }
}
