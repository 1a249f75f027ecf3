//! Conversion between element types.

mod wide;

use smallvec::smallvec;

pub(super) use self::wide::{WIDE_BLOCK, Wide, is_integer};
use super::Accepts::{Any, Int, Text};
use super::registry::{define, one};
use super::sweep::spread;
use super::{Accepts, Backward, Definition, Flow, Gradients, Io, Op, Result, Value};
use super::{check, unsupported};
use crate::graph::{Constant, TensorType};
use crate::tensor::ElementType;

// ONNX applies these two only to 8-bit floats, which are refused.
const SATURATE: Accepts = Int("saturate", &[0, 1]);
const ROUND_MODE: Accepts = Text("round_mode", &["up", "down", "nearest"]);

pub(super) const DEFINITIONS: &[Definition] = &[
    define(
        "Cast",
        1,
        &[Any("to"), SATURATE, ROUND_MODE],
        |flow, site| {
            let to = element_type(check::required(site.int("to")?, "attribute to")?)?;
            one(cast(flow, site.input(0)?, to))
        },
    ),
    define("CastLike", 2, &[SATURATE, ROUND_MODE], |flow, site| {
        one(cast(flow, site.input(0)?, flow.element(site.input(1)?)))
    }),
];

/// The type that ONNX numbers `code`.
pub(super) fn element_type(code: i64) -> Result<ElementType> {
    use ElementType as E;
    Ok(match code {
        1 => E::F32,
        2 => E::U8,
        3 => E::I8,
        4 => E::U16,
        5 => E::I16,
        6 => E::I32,
        7 => E::I64,
        9 => E::Bool,
        10 => E::F16,
        11 => E::F64,
        12 => E::U32,
        13 => E::U64,
        16 => E::BF16,
        _ => return Err(unsupported!("ONNX element type {code}")),
    })
}

pub(crate) fn cast(flow: &mut Flow, input: Value, to: ElementType) -> Result<Value> {
    let from = flow.element(input);
    if from == to {
        return Ok(input);
    }
    if from.is_quantized() || to.is_quantized() {
        return Err(unsupported!("a cast from {from} to {to}"));
    }
    flow.add(Cast { from, to }, &[input], to, &flow.dims(input))
}

/// A constant with no axes.
pub(super) fn scalar(flow: &mut Flow, element: ElementType, value: f64) -> Result<Value> {
    let ty = TensorType::new(element, &[])?;
    let bytes = &mut [0; 8][..ty.bytes()];
    f64::write(element, bytes, 0, &[value]);
    flow.add_constant(&Constant::from_bytes(ty, bytes)?)
}

#[derive(Debug)]
pub(crate) struct Cast {
    pub(crate) from: ElementType,
    pub(crate) to: ElementType,
}

impl Cast {
    fn convert<W: Wide>(&self, input: &[u8], output: &mut [u8]) {
        let width = self.to.bits() as usize / 8;
        spread(output, WIDE_BLOCK * width, &|start, output| {
            let mut block = [W::default(); WIDE_BLOCK];
            for (index, output) in output.chunks_mut(WIDE_BLOCK * width).enumerate() {
                let block = &mut block[..output.len() / width];
                W::read(self.from, input, start / width + index * WIDE_BLOCK, block);
                W::write(self.to, output, 0, block);
            }
        });
    }
}

impl Op for Cast {
    fn name(&self) -> &str {
        "Cast"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (input, output) = (io.input(0)?, io.output(0)?);
        if self.from.is_float() || self.to.is_float() {
            self.convert::<f64>(input, output);
        } else {
            self.convert::<i64>(input, output);
        }
        Ok(())
    }

    fn carried_axis(&self, _: usize, axis: usize) -> Option<usize> {
        Some(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        if !(self.from.is_float() && self.to.is_float()) {
            return Ok(Gradients::new());
        }
        Ok(smallvec![Some(cast(flow, at.seed()?, self.from)?)])
    }
}
