//! The rows that each layer of a stage reads and makes for one band.

use super::{Cut, Layer, Network, PaddedCopy, Padding, Rows, Window};
use smallvec::SmallVec;
use std::ops::Range;

/// Which layers trim their output, of those that could also pad a copy of their input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trimming {
    None,
    /// Those whose wasted rows cost little, such as depthwise convolutions.
    Cheap,
    All,
}

/// The most work for each byte of output of a layer that is cheap.
const CHEAP_WORK: i64 = 32;

/// A stage, but for the places of its cuts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Design {
    pub layers: Range<usize>,
    /// Of the last layer's output.
    pub axis: usize,
    pub trimming: Trimming,
    /// Whether rows that two bands need are kept from one to the next, and not made twice.
    pub keeps_rows: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Bare,
    Own,
    Padded(PaddedCopy),
    Trimmed,
}

/// A value that a stage reads or makes.
pub struct Slot {
    pub value: usize,
    /// `None` for an input that is read whole, as one row.
    pub axis: Option<usize>,
    pub extent: u32,
    pub row_bytes: u64,
    /// Whether a band of it is one run of bytes.
    pub is_contiguous: bool,
    /// Whether it is needed after the stage.
    pub outlasts: bool,
    /// The member that reads it last.
    pub last_reader: usize,
}

pub struct Member<'n> {
    pub layer: &'n Layer,
    pub cut: &'n Cut,
    pub form: Form,
    /// A slot for each of the cut's reads.
    pub reads: SmallVec<[usize; 2]>,
    /// Of the inputs that follow the window.
    pub input_extent: u32,
}

/// Member `i` makes slot `i`. The slots after those are the stage's inputs.
pub struct Wiring<'n> {
    pub network: &'n Network,
    pub first_layer: usize,
    pub members: Vec<Member<'n>>,
    pub slots: Vec<Slot>,
    pub keeps_rows: bool,
}

/// What one member does for one band; all empty if it has nothing to add.
#[derive(Clone, Default)]
pub struct Run {
    pub reads: Rows,
    /// Rows of margin before and after those.
    pub margins: [u32; 2],
    pub writes: Rows,
    /// Those of `writes` that are wanted.
    pub makes: Rows,
}

#[derive(Clone, Default)]
pub struct Band {
    /// For each member.
    pub runs: Vec<Run>,
    /// For each slot, the span of what its readers need.
    pub needs: Vec<Rows>,
}

pub fn common(a: &Rows, b: &Rows) -> Rows {
    let rows = a.start.max(b.start)..a.end.min(b.end);
    if rows.is_empty() { 0..0 } else { rows }
}

fn spanning(a: &Rows, b: &Rows) -> Rows {
    if a.is_empty() {
        b.clone()
    } else {
        a.start.min(b.start)..a.end.max(b.end)
    }
}

impl<'n> Wiring<'n> {
    /// `None` if the layers cannot be cut that way. Nor then can any longer range with that end.
    pub fn new(network: &'n Network, design: &Design) -> Option<Self> {
        let layers = &network.layers[design.layers.clone()];
        let slot = |value: usize, axis: Option<usize>, last_reader| {
            let whole = &network.values[value];
            let extent = axis.map_or(1, |axis| whole.shape[axis]);
            Slot {
                value,
                axis,
                extent,
                row_bytes: whole.bytes / u64::from(extent),
                is_contiguous: whole.shape[..axis.unwrap_or(0)]
                    .iter()
                    .all(|&extent| extent == 1),
                outlasts: whole.awaits.end > design.layers.end,
                last_reader,
            }
        };
        let mut made = Vec::from_iter(layers.iter().map(|_| None::<Slot>));
        let (mut inputs, mut members) = (Vec::<Slot>::new(), Vec::new());
        let last = layers
            .last()
            .filter(|last| last.cuts.iter().any(|cut| cut.axis == design.axis))?;
        made[layers.len() - 1] = Some(slot(last.output, Some(design.axis), layers.len()));
        for (position, layer) in layers.iter().enumerate().rev() {
            let output = made[position]
                .as_ref()
                .filter(|slot| !slot.outlasts || position + 1 == layers.len())?;
            let cut = layer
                .cuts
                .iter()
                .find(|cut| Some(cut.axis) == output.axis && layer.output == output.value)?;
            let form = form(cut, design.trimming, output.row_bytes);
            let (mut reads, mut input_extent) = (SmallVec::new(), output.extent);
            for read in &cut.reads {
                let writer = network.values[read.value]
                    .awaits
                    .start
                    .checked_sub(design.layers.start + 1);
                let index = writer.unwrap_or_else(|| {
                    let known = inputs.iter().position(|input| input.value == read.value);
                    layers.len() + known.unwrap_or(inputs.len())
                });
                if index == layers.len() + inputs.len() {
                    inputs.push(slot(read.value, read.axis, position));
                }
                let found = match writer {
                    Some(writer) => {
                        made[writer].get_or_insert_with(|| slot(read.value, read.axis, position))
                    }
                    None => &inputs[index - layers.len()],
                };
                if found.axis != read.axis || found.value != read.value {
                    return None;
                }
                input_extent = read.axis.map_or(input_extent, |_| found.extent);
                reads.push(index);
            }
            members.push(Member {
                layer,
                cut,
                form,
                reads,
                input_extent,
            });
        }
        members.reverse();
        Some(Self {
            network,
            first_layer: design.layers.start,
            members,
            slots: made.into_iter().flatten().chain(inputs).collect(),
            keeps_rows: design.keeps_rows,
        })
    }

    pub fn result(&self) -> &Slot {
        &self.slots[self.members.len() - 1]
    }

    /// The rows of a slot that `band` takes over from the one before, which needed `earlier`.
    pub fn kept(&self, slot: usize, band: &Band, earlier: &Band) -> Rows {
        let (needs, Some(had)) = (&band.needs[slot], earlier.needs.get(slot)) else {
            return 0..0;
        };
        let kept = common(needs, had);
        // What is new must be one run of rows.
        let is_at_an_end = kept.start == needs.start || kept.end == needs.end;
        if self.keeps_rows && is_at_an_end {
            kept
        } else {
            0..0
        }
    }

    /// Works back from `rows` of the result. Returns whether every member has something to read.
    pub fn trace(&self, rows: Rows, earlier: &Band, band: &mut Band) -> bool {
        band.runs.clear();
        band.runs.resize(self.members.len(), Run::default());
        band.needs.clear();
        band.needs.resize(self.slots.len(), 0..0);
        band.needs[self.members.len() - 1] = rows;
        for (position, member) in self.members.iter().enumerate().rev() {
            let (needs, kept) = (
                band.needs[position].clone(),
                self.kept(position, band, earlier),
            );
            let makes = match kept {
                _ if kept.is_empty() => needs,
                _ if kept.start == needs.start => kept.end..needs.end,
                _ => needs.start..kept.start,
            };
            if makes.is_empty() {
                continue;
            }
            let run = member.run(makes);
            if run.reads.is_empty() {
                return false;
            }
            for &slot in &member.reads {
                band.needs[slot] = spanning(&band.needs[slot], &self.rows_read(slot, &run));
            }
            band.runs[position] = run;
        }
        true
    }

    pub fn rows_read(&self, slot: usize, run: &Run) -> Rows {
        self.slots[slot].axis.map_or(0..1, |_| run.reads.clone())
    }
}

fn form(cut: &Cut, trimming: Trimming, row_bytes: u64) -> Form {
    let is_cheap = cut.for_each_row.work <= CHEAP_WORK * row_bytes as i64;
    match cut.padding {
        Padding::Needless => Form::Bare,
        Padding::Own => Form::Own,
        Padding::Implicit => Form::Trimmed,
        Padding::Copy(copy) => Form::Padded(copy),
        // Then there is nothing to trim.
        Padding::Either(_) if cut.window == Window::SAME_ROW && cut.implicit_work == 0 => {
            Form::Trimmed
        }
        Padding::Either(copy) => match trimming {
            Trimming::All => Form::Trimmed,
            Trimming::Cheap if is_cheap => Form::Trimmed,
            _ => Form::Padded(copy),
        },
    }
}

impl Member<'_> {
    fn run(&self, makes: Rows) -> Run {
        let Window {
            size,
            stride,
            before,
        } = self.cut.window;
        let extent = i64::from(self.input_extent);
        let first = i64::from(makes.start) * i64::from(stride) - i64::from(before);
        let end =
            first + i64::from(makes.end - makes.start - 1) * i64::from(stride) + i64::from(size);
        let reads = first.clamp(0, extent) as u32..end.clamp(0, extent) as u32;
        if self.form != Form::Trimmed {
            let margins = [-first, end - extent].map(|rows| rows.max(0) as u32);
            return Run {
                reads,
                margins,
                writes: makes.clone(),
                makes,
            };
        }
        // Implicit padding depends only on the input's length modulo the stride. So with whole
        // strides cut off at both ends, the windows fall where they fall on the whole input.
        let reads =
            reads.start / stride * stride..reads.end + (self.input_extent - reads.end) % stride;
        let writes = reads.start / stride..reads.end.div_ceil(stride);
        Run {
            reads,
            margins: [0; 2],
            writes,
            makes,
        }
    }
}
