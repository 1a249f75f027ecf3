//! `LSTM` and `GRU`, for inference.

use super::check;
use super::definition::Accepts::{self, Any, Int, Text};
use super::definition::{Definition, define};
use super::site::Site;
use crate::formula::{Cell, CellKind, Function};
use crate::ir::build::{Factors, Operand};
use crate::ir::{Builder, Op, Result, Size, Type, Value, Values, invalid, shape, unsupported};
use crate::tensor::ElementType::{F32, I64};

const DIRECTION: Accepts = Text("direction", &["forward", "reverse", "bidirectional"]);
const LAYOUT: Accepts = Int("layout", &[0, 1]);

pub(super) const DEFINITIONS: &[Definition] = &[
    define(
        "LSTM",
        8,
        &[
            Any("activations"),
            Any("clip"),
            DIRECTION,
            Any("hidden_size"),
            Int("input_forget", &[0, 1]),
            LAYOUT,
        ],
        |b, site| {
            lower(
                b,
                site,
                CellKind::Lstm {
                    couples_gates: check::flag(site, "input_forget", false)?,
                },
            )
        },
    ),
    define(
        "GRU",
        6,
        &[
            Any("activations"),
            Any("clip"),
            DIRECTION,
            Any("hidden_size"),
            Any("linear_before_reset"),
            LAYOUT,
        ],
        |b, site| {
            lower(
                b,
                site,
                CellKind::Gru {
                    resets_after_product: check::flag(site, "linear_before_reset", false)?,
                },
            )
        },
    ),
];

/// A cell for each direction.
fn cells(site: &Site<'_>, kind: CellKind) -> Result<Vec<Cell>> {
    let reversals: &[bool] = match site.text("direction")? {
        Some("reverse") => &[true],
        Some("bidirectional") => &[false, true],
        _ => &[false],
    };
    let (each, names) = (
        kind.gates() - 1,
        site.texts("activations")?.unwrap_or_default(),
    );
    if !names.is_empty() && names.len() != each * reversals.len() {
        return Err(invalid!(
            "it has {} activations, not {}",
            names.len(),
            each * reversals.len()
        ));
    }
    let clip = site.float("clip")?.unwrap_or(f32::INFINITY);
    if clip.is_nan() || clip <= 0.0 {
        return Err(invalid!("its clip {clip} is not positive"));
    }
    let cell = |(direction, &reverse): (usize, &bool)| {
        let mut activations = [Function::Sigmoid, Function::Tanh, Function::Tanh];
        for (function, name) in activations
            .iter_mut()
            .zip(names.iter().skip(direction * each).take(each))
        {
            *function = match name.to_ascii_lowercase().as_str() {
                "sigmoid" => Function::Sigmoid,
                "tanh" => Function::Tanh,
                "relu" => Function::ThresholdedRelu(0.0),
                "softsign" => Function::Softsign,
                "softplus" => Function::Softplus,
                _ => return Err(unsupported!("activation {name:?}")),
            };
        }
        Ok(Cell {
            kind,
            activations,
            clip,
            reverse,
        })
    };
    reversals.iter().enumerate().map(cell).collect()
}

/// Position `at` of an axis, without that axis.
fn pick(b: &mut Builder, x: Value, axis: usize, at: usize) -> Result<Value> {
    let (part, mut dims) = (b.slice_axis(x, axis, at, 1)?, b.dims(x));
    dims.remove(axis);
    b.reshape(part, &dims)
}

fn lower(b: &mut Builder, site: &Site<'_>, kind: CellKind) -> Result<Values> {
    let (cells, batch_first, mut x) = (
        cells(site, kind)?,
        check::flag(site, "layout", false)?,
        check::float(b, site, 0)?,
    );
    let (3, [_, _, hidden]) = (b.rank(x), &b.dims(site.input(2)?)[..]) else {
        return Err(invalid!("its input and its weights need three axes"));
    };
    let (hidden, directions) = (Size::from(b.symbols.pin(hidden)), cells.len());
    if hidden.is(0)
        || site
            .int("hidden_size")?
            .is_some_and(|stated| !hidden.is(stated))
    {
        return Err(invalid!(
            "its hidden size does not fit {}",
            b.show(site.input(2)?)
        ));
    }
    if batch_first {
        x = b.transpose(x, &[1, 0, 2])?;
    }
    let ([steps, batch, features], units) = (
        [0, 1, 2].map(|axis| b.dims(x)[axis].clone()),
        &hidden * kind.gates(),
    );
    let lengths = match site.optional(4) {
        Some(lengths) => {
            b.check_indices(lengths)?;
            let lengths = b.cast(lengths, I64)?;
            b.reshape(lengths, &shape![&batch])?
        }
        None => {
            let all = b.of_sizes(&[], std::slice::from_ref(&steps))?;
            b.broadcast(all, &shape![&batch])?
        }
    };
    let weights = [
        check::shaped(b, site, 1, &shape![directions, &units, features])?,
        check::shaped(b, site, 2, &shape![directions, &units, &hidden])?,
    ];
    // One direction's part of an input that is zero by default.
    let part = |b: &mut Builder, index: usize, (axis, direction): (usize, usize), dims: &[Size]| {
        if site.optional(index).is_none() {
            return b.zeros(x, dims);
        }
        let all = check::shaped(
            b,
            site,
            index,
            &[&dims[..axis], &[directions.into()], &dims[axis..]].concat(),
        )?;
        pick(b, all, axis, direction)
    };
    let (state, state_axis) = (shape![&batch, &hidden], usize::from(batch_first));
    let mut results = vec![Vec::new(); kind.gates() - 1];
    for (direction, &cell) in cells.iter().enumerate() {
        let (on_input, on_state) = (
            pick(b, weights[0], 0, direction)?,
            pick(b, weights[1], 0, direction)?,
        );
        let biases = part(b, 3, (0, direction), &shape![&units * 2])?;
        let (input_bias, state_bias) = (
            b.slice_axis(biases, 0, 0, &units)?,
            b.slice_axis(biases, 0, &units, &units)?,
        );
        let factors = Factors::new([
            Operand::plain(b, x),
            Operand::plain(b, on_input).transposed(),
        ]);
        let projected = b.product(factors)?;
        let mut inputs = vec![
            b.plus(projected, input_bias)?,
            on_state,
            state_bias,
            lengths,
            part(b, 5, (state_axis, direction), &state)?,
        ];
        let mut types = vec![
            Type::new(F32, &shape![&steps, &batch, &hidden]),
            Type::new(F32, &state),
        ];
        if matches!(kind, CellKind::Lstm { .. }) {
            inputs.extend([
                part(b, 6, (state_axis, direction), &state)?,
                part(b, 7, (0, direction), &shape![&hidden * 3])?,
            ]);
            types.push(Type::new(F32, &state));
        }
        for (parts, output) in
            results
                .iter_mut()
                .zip(b.add_many(Op::Recurrent(cell), &inputs, &types)?)
        {
            let mut dims = b.dims(output);
            dims.insert(dims.len() - 2, Size::ONE);
            parts.push(b.reshape(output, &dims)?);
        }
    }
    let join = |parts: Vec<Value>| {
        let axis = b.rank(parts[0]) - 3;
        match (b.concat(&parts, axis)?, batch_first) {
            (joined, false) => Ok(joined),
            (joined, true) => {
                b.transpose(joined, if axis == 1 { &[2, 0, 1, 3] } else { &[1, 0, 2] })
            }
        }
    };
    results.into_iter().map(join).collect()
}
