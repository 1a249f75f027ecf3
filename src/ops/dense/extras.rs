//! The steps that a convolution or matrix product can absorb, and the inputs that they bring.

use std::sync::Arc;

use super::tile::Addend;
use crate::ops::{Io, Op, Result, Value, Values};

/// What follows a product, in order: `clamp(product * scale + bias + residual)`.
///
/// `T` is a [`Value`] while a step is built, and an input's position in the finished step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extras<T> {
    /// By channel.
    pub scale: Option<T>,
    /// By channel, or by column of a matrix.
    pub bias: Option<T>,
    /// As large as the result.
    pub residual: Option<T>,
    pub clamp: Option<[f32; 2]>,
}

impl<T> Default for Extras<T> {
    fn default() -> Self {
        Self {
            scale: None,
            bias: None,
            residual: None,
            clamp: None,
        }
    }
}

impl<T> Extras<T> {
    fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Extras<U> {
        Extras {
            scale: self.scale.map(&mut convert),
            bias: self.bias.map(&mut convert),
            residual: self.residual.map(&mut convert),
            clamp: self.clamp,
        }
    }
}

impl Extras<Value> {
    /// The positions of these values, and the step's inputs.
    pub(crate) fn after(self, operands: [Value; 2]) -> (Extras<usize>, Values) {
        let mut inputs = Values::from_slice(&operands);
        let positions = self.map(|value| {
            inputs.push(value);
            inputs.len() - 1
        });
        (positions, inputs)
    }
}

impl Extras<usize> {
    pub(crate) fn values(self, inputs: &[Value]) -> Extras<Value> {
        self.map(|position| inputs[position])
    }

    /// The scale and the bias.
    pub(crate) fn vectors<'a>(self, io: &Io<'_, 'a>) -> Result<[Option<&'a [f32]>; 2]> {
        let read =
            |position: Option<usize>| position.map(|position| io.input(position)).transpose();
        Ok([read(self.scale)?, read(self.bias)?])
    }

    /// The residual, in rows of `stride`.
    pub(crate) fn addend<'a>(self, io: &Io<'_, 'a>, stride: usize) -> Result<Addend<'a>> {
        Ok(match self.residual {
            Some(position) => Addend::Rows(io.input(position)?, stride),
            None => Addend::Nothing,
        })
    }
}

/// A product summed over the parts of a split batch. Its op has no residual of its own, and
/// running it in place adds to what the output holds.
#[derive(Debug)]
pub(crate) struct Accumulating(pub Arc<dyn Op>);

impl Op for Accumulating {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        match io.round.part {
            0 => self.0.run(io),
            _ => self.0.run_in_place(io.inputs.len(), io),
        }
    }

    fn scratch_bytes(&self) -> usize {
        self.0.scratch_bytes()
    }

    fn flops(&self) -> f64 {
        self.0.flops()
    }
}
