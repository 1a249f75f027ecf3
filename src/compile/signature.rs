//! What a program is compiled for besides sizes: the kind of run, and the form of the caller's tensors.

use crate::graph::Dims;
use crate::ir::{Builder, Result, Size, Source, Type, Value, invalid, shape, unsupported};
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

    /// Whether a program for `ours`, whose tensor then has the type `element`, takes this form.
    pub(super) fn is_met_by(self, ours: Self, element: ElementType) -> bool {
        self.layout == ours.layout
            && (self.element == ours.element || self.element == Some(element))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Signature {
    pub(crate) mode: Mode,
    pub(crate) inputs: Vec<Form>,
    /// The labels of each loss, with their shape unless it follows from the output's.
    pub(crate) labels: Vec<(Form, Option<Dims>)>,
    /// `None` for an output that nobody reads.
    pub(crate) outputs: Vec<Option<Form>>,
}

/// Whether values may be converted at the boundary. Fractions are never cut off silently.
pub(crate) fn converts(from: ElementType, to: ElementType) -> bool {
    let is_number = |element: ElementType| !element.is_quantized() && element != ElementType::Bool;
    from == to || (is_number(from) && is_number(to) && (to.is_float() || !from.is_float()))
}

fn convert(b: &mut Builder, value: Value, to: ElementType) -> Result<Value> {
    match b.element(value) {
        from if converts(from, to) => b.cast(value, to),
        from => Err(unsupported!("{from} cannot be converted to {to}")),
    }
}

/// The caller's tensor `index`, brought to the model's layout and the type `element`.
pub(super) fn add_input(
    b: &mut Builder,
    index: usize,
    (form, dims): (Form, &[Size]),
    element: ElementType,
) -> Result<Value> {
    let held = form.element.unwrap_or(element);
    let value = match (form.layout, dims) {
        (Layout::Nhwc, [n, c, h, w]) => {
            let held = b.new_value(&Type::new(held, &shape![n, h, w, c]), Source::Input(index))?;
            b.transpose(held, &[0, 3, 1, 2])?
        }
        (Layout::Nhwc, _) => {
            return Err(invalid!("NHWC needs four axes, not {held}{}", b.list(dims)));
        }
        _ => b.new_value(&Type::new(held, dims), Source::Input(index))?,
    };
    convert(b, value, element)
}

/// `value` as the caller wants it.
pub(super) fn add_output(b: &mut Builder, value: Value, form: Form) -> Result<Value> {
    let element = form.element.unwrap_or(b.element(value));
    let value = convert(b, value, element)?;
    match form.layout {
        Layout::Nhwc if b.rank(value) != 4 => {
            Err(invalid!("NHWC needs four axes, not {}", b.show(value)))
        }
        Layout::Nhwc => b.transpose(value, &[0, 2, 3, 1]),
        _ => Ok(value),
    }
}
