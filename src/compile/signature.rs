//! What a program is compiled for: the kind of run, and the form of the caller's tensors.

use crate::graph::{Dims, TensorType};

use crate::ops::{self, Flow, Source, Value, apply};
use crate::tensor::{ElementType, Layout};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Infer,
    Validate,
    Train,
}

/// How the caller holds a tensor. Shapes are always in the model's own axis order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Form {
    /// `None` for the model's own.
    pub(crate) element: Option<ElementType>,
    pub(crate) layout: Layout,
}

impl Form {
    pub(crate) const NATIVE: Self = Self {
        element: None,
        layout: Layout::Nchw,
    };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Signature {
    pub(crate) mode: Mode,
    pub(crate) inputs: Vec<(TensorType, Layout)>,
    /// The labels of each loss, with their shape unless it follows from the output's.
    pub(crate) labels: Vec<(Form, Option<Dims>)>,
    /// `None` for an output that nobody reads.
    pub(crate) outputs: Vec<Option<Form>>,
}

/// Whether values may be converted at the boundary. Fractions are never cut off silently.
pub(crate) fn converts(from: ElementType, to: ElementType) -> bool {
    let number = |element| onnx_code(element).is_some() && element != ElementType::Bool;
    from == to || (number(from) && number(to) && (to.is_float() || !from.is_float()))
}

fn onnx_code(element: ElementType) -> Option<i64> {
    use ElementType::*;
    let codes = [
        (F32, 1),
        (U8, 2),
        (I8, 3),
        (U16, 4),
        (I16, 5),
        (I32, 6),
        (I64, 7),
        (F16, 10),
        (F64, 11),
        (U32, 12),
        (U64, 13),
        (BF16, 16),
    ];
    codes
        .into_iter()
        .find(|(known, _)| *known == element)
        .map(|(_, code)| code)
}

fn convert(flow: &mut Flow, value: Value, to: ElementType) -> ops::Result<Value> {
    let from = flow.element(value);
    match onnx_code(to) {
        _ if from == to => Ok(value),
        Some(code) if converts(from, to) => apply(flow, "Cast", &[value], &[("to", code.into())]),
        _ => Err(ops::unsupported!("{from} cannot be converted to {to}")),
    }
}

fn transpose(flow: &mut Flow, value: Value, order: [i64; 4]) -> ops::Result<Value> {
    apply(flow, "Transpose", &[value], &[("perm", order.into())])
}

/// The caller's tensor `index`, brought to the model's layout and the type `element`.
pub(super) fn add_input(
    flow: &mut Flow,
    index: usize,
    (ty, layout): &(TensorType, Layout),
    element: ElementType,
) -> ops::Result<Value> {
    let value = match (layout, ty.dims()) {
        (Layout::Nhwc, &[n, c, h, w]) => {
            let held = TensorType::new(ty.element(), &[n, h, w, c])?;
            let held = flow.new_value(held, Source::Input(index));
            transpose(flow, held, [0, 3, 1, 2])?
        }
        (Layout::Nhwc, _) => return Err(ops::invalid!("NHWC needs four axes, not {ty}")),
        _ => flow.new_value(ty.clone(), Source::Input(index)),
    };
    convert(flow, value, element)
}

/// `value` as the caller wants it.
pub(super) fn add_output(flow: &mut Flow, value: Value, form: Form) -> ops::Result<Value> {
    let value = convert(flow, value, form.element.unwrap_or(flow.element(value)))?;
    match form.layout {
        Layout::Nhwc => transpose(flow, value, [0, 2, 3, 1]),
        _ => Ok(value),
    }
}
