//! One direction of an LSTM or a GRU, once its inputs have been multiplied by their weights.

use std::ops::Range;

use super::Checked;
use super::dense::tile::Finish;
use super::function::apply;
use super::matmul::{Axes, Axis, Product};
use super::sweep::Input::InOutput;
use super::threads::{Target, whole_lines};
use crate::formula::{Cell, CellKind};

pub(crate) struct Recurrence {
    pub target: Target,
    pub cell: Cell,
    pub steps: usize,
    pub batch: usize,
    pub hidden: usize,
}

pub(crate) struct Operands<'a> {
    /// By step, sample and gate.
    pub projected: &'a [f32],
    /// A row and a bias for each gate's unit.
    pub weights: &'a [f32],
    pub bias: &'a [f32],
    pub lengths: &'a [i64],
    /// An LSTM's weights on its memory, for its first three gates.
    pub peepholes: &'a [f32],
}

impl Recurrence {
    /// The state of every sample times the weights of so many gates.
    fn product(&self, gates: usize) -> Product {
        let axis = |len, strides| Axis { len, strides };
        let (rows, columns) = (
            axis(self.batch, [self.hidden, 0]),
            axis(gates * self.hidden, [0, self.hidden]),
        );
        Product::new(
            self.target,
            Axes {
                batch: Default::default(),
                rows,
                inner: axis(self.hidden, [1; 2]),
                columns,
            },
        )
    }

    /// The gates that one product gives. A GRU's candidate takes another.
    fn first_gates(&self) -> usize {
        if self.cell.kind.gates() == 4 { 4 } else { 2 }
    }

    fn lengths(&self) -> [usize; 3] {
        [self.first_gates(), 1, 1].map(|gates| whole_lines(self.batch * gates * self.hidden))
    }

    pub(crate) fn scratch_len(&self) -> usize {
        self.lengths().iter().sum::<usize>()
            + self
                .product(self.first_gates())
                .scratch_len()
                .max(self.product(1).scratch_len())
    }

    fn activate(&self, which: usize, values: &mut [f32]) {
        let limit = if which == 2 {
            f32::INFINITY
        } else {
            self.cell.clip
        };
        self.target
            .isa
            .map(values, InOutput, move |x| x.clamp(-limit, limit));
        apply(
            self.target.isa,
            self.cell.activations[which],
            values,
            InOutput,
        );
    }

    /// `state` and an LSTM's `memory` start with their first values. Steps past a sample's length
    /// give zeros.
    pub(crate) fn run(
        &self,
        operands: &Operands<'_>,
        [outputs, state, memory]: [&mut [f32]; 3],
        mut scratch: &mut [f32],
    ) -> Checked {
        let &Self {
            steps,
            batch,
            hidden,
            ..
        } = self;
        if let Some(length) = operands
            .lengths
            .iter()
            .find(|&&length| !(0..=steps as i64).contains(&length))
        {
            return Err(format!(
                "a sequence's length is {length}, not from 0 to {steps}"
            ));
        }
        let [sums, reset, candidates] = self
            .lengths()
            .map(|len| scratch.split_off_mut(..len).unwrap_or_default());
        let (first, width) = (self.first_gates(), self.cell.kind.gates() * hidden);
        let (sums, reset, candidates) = (
            &mut sums[..batch * first * hidden],
            &mut reset[..batch * hidden],
            &mut candidates[..batch * hidden],
        );
        let mut multiply = |gates: Range<usize>, state: &[f32], sums: &mut [f32]| {
            let finish = Finish {
                column_bias: Some(&operands.bias[gates.start * hidden..]),
                ..Finish::default()
            };
            self.product(gates.len()).run(
                [state, &operands.weights[gates.start * hidden * hidden..]],
                finish,
                sums,
                scratch,
            );
        };
        outputs.fill(0.0);
        // An empty sequence ends in zeros, not in its first state.
        for (sample, _) in operands
            .lengths
            .iter()
            .enumerate()
            .filter(|&(_, &length)| length == 0)
        {
            let units = sample * hidden..(sample + 1) * hidden;
            state[units.clone()].fill(0.0);
            memory.get_mut(units).unwrap_or_default().fill(0.0);
        }
        for turn in 0..steps {
            // Each sample that is still going, with its row in the inputs and outputs.
            let going = operands
                .lengths
                .iter()
                .enumerate()
                .filter(|&(_, &length)| turn < length as usize);
            let going = going.map(|(sample, &length)| {
                (
                    sample,
                    if self.cell.reverse {
                        length as usize - 1 - turn
                    } else {
                        turn
                    } * batch
                        + sample,
                )
            });
            let units = |row: usize| row * hidden..(row + 1) * hidden;
            multiply(0..first, state, sums);
            for (sample, row) in going.clone() {
                let gates = &mut sums[sample * first * hidden..][..first * hidden];
                self.target.isa.zip(
                    gates,
                    InOutput,
                    &operands.projected[row * width..],
                    |a, b| a + b,
                );
                match self.cell.kind {
                    CellKind::Lstm { couples_gates } => self.lstm(
                        couples_gates,
                        operands.peepholes,
                        gates,
                        &mut state[units(sample)],
                        &mut memory[units(sample)],
                    ),
                    CellKind::Gru { .. } => self.activate(0, gates),
                }
            }
            if let CellKind::Gru {
                resets_after_product,
            } = self.cell.kind
            {
                let apply_reset = |values: &mut [f32]| {
                    for (values, gates) in values.chunks_mut(hidden).zip(sums.chunks(2 * hidden)) {
                        self.target
                            .isa
                            .zip(values, InOutput, &gates[hidden..], |value, gate| {
                                value * gate
                            });
                    }
                };
                reset.copy_from_slice(state);
                if !resets_after_product {
                    apply_reset(reset);
                }
                multiply(2..3, reset, candidates);
                if resets_after_product {
                    apply_reset(candidates);
                }
                for (sample, row) in going.clone() {
                    let candidate = &mut candidates[units(sample)];
                    self.target.isa.zip(
                        candidate,
                        InOutput,
                        &operands.projected[row * width + 2 * hidden..],
                        |a, b| a + b,
                    );
                    self.activate(1, candidate);
                    for ((h, new), kept) in state[units(sample)]
                        .iter_mut()
                        .zip(candidate)
                        .zip(&sums[sample * 2 * hidden..])
                    {
                        *h = (1.0 - kept) * *new + kept * *h;
                    }
                }
            }
            going.for_each(|(sample, row)| {
                outputs[units(row)].copy_from_slice(&state[units(sample)])
            });
        }
        Ok(())
    }

    fn lstm(
        &self,
        couples_gates: bool,
        peepholes: &[f32],
        mut gates: &mut [f32],
        state: &mut [f32],
        memory: &mut [f32],
    ) {
        let [input, output, forget, candidate] =
            [(); 4].map(|()| gates.split_off_mut(..self.hidden).unwrap_or_default());
        let open = |gate: &mut [f32], number: usize, memory: &[f32]| {
            for ((x, weight), held) in gate
                .iter_mut()
                .zip(&peepholes[number * self.hidden..])
                .zip(memory)
            {
                *x += weight * held;
            }
            self.activate(0, gate);
        };
        open(input, 0, memory);
        open(forget, 2, memory);
        self.activate(1, candidate);
        for (((held, input), forget), new) in memory
            .iter_mut()
            .zip(&*input)
            .zip(&*forget)
            .zip(&*candidate)
        {
            *held = if couples_gates { 1.0 - input } else { *forget } * *held + input * new;
        }
        open(output, 1, memory);
        state.copy_from_slice(memory);
        self.activate(2, state);
        self.target
            .isa
            .zip(state, InOutput, output, |h, gate| h * gate);
    }
}
