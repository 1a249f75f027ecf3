//! Matrix products, convolutions, pooling, attention and recurrent layers.

use smallvec::SmallVec;

use super::operands::{Io, Setting};
use super::quantized;
use crate::formula::{Bounds, Cell};
use crate::ir::{self, Conv, Extras, Fault, MatMul, Result, unsupported};
use crate::kernels::attention::{self, Attention, Band, Stack};
use crate::kernels::conv::{self, Epilogue, Pass, Plan, Pooled, Shape};
use crate::kernels::dense::block::Matrix;
use crate::kernels::dense::stencil::{MAX_STENCIL_FLOATS, Stencil};
use crate::kernels::dense::tile::{Addend, Finish};
use crate::kernels::dense::window::Window;
use crate::kernels::matmul::{Axes, Axis, Product, Slabs};
use crate::kernels::pooling::{AveragePool, MaxPool, Planes};
use crate::kernels::quantize::Encoded;
use crate::kernels::recurrent::{self, Recurrence};
use crate::kernels::sweep::Input;
use crate::tensor::ElementType::F32;

/// What is added to a product, whose rows are `stride` long.
fn addend<'a>(extras: &Extras<usize>, stride: usize, io: &Io<'_, 'a>) -> Result<Addend<'a>> {
    Ok(
        match extras
            .residual
            .map(|input| io.replaceable(input))
            .transpose()?
        {
            Some(Input::Apart(rows)) => Addend::Rows(rows, stride),
            Some(Input::InOutput) => Addend::Output,
            None if extras.accumulates && io.round.part > 0 => Addend::Output,
            None => Addend::Nothing,
        },
    )
}

fn bounds(extras: &Extras<usize>) -> Option<[f32; 2]> {
    extras.clamp.map(|Bounds { lo, hi }| [lo, hi])
}

fn axes(op: &MatMul, at: &Setting<'_>) -> Axes {
    // The length and stride of the axis `back` places before the last; missing ones broadcast.
    let axis = |side: usize, back: usize| {
        let (dims, stored) = (at.input(side), op.orders[side].iter().rev().nth(back));
        stored.map_or((1, 0), |&axis| {
            (dims[axis], dims[axis + 1..].iter().product())
        })
    };
    let batch = (2..at.output(0).len())
        .rev()
        .map(|back| match (axis(0, back), axis(1, back)) {
            ((1, _), (len, right)) => Axis {
                len,
                strides: [0, right],
            },
            ((len, left), (1, _)) => Axis {
                len,
                strides: [left, 0],
            },
            ((len, left), (_, right)) => Axis {
                len,
                strides: [left, right],
            },
        });
    let (rows, across, down, columns) = (axis(0, 1), axis(0, 0), axis(1, 1), axis(1, 0));
    Axes {
        batch: batch.collect(),
        rows: Axis {
            len: rows.0,
            strides: [rows.1, 0],
        },
        inner: Axis {
            len: down.0,
            strides: [across.1, down.1],
        },
        columns: Axis {
            len: columns.0,
            strides: [0, columns.1],
        },
    }
}

fn takes_slabs(at: &Setting<'_>) -> bool {
    at.fetches || at.element(1) != F32
}

pub(super) fn matmul_scratch(op: &MatMul, at: &Setting<'_>) -> usize {
    match takes_slabs(at) {
        true => Slabs::new(at.target, axes(op, at)).scratch_len(),
        false => Product::new(at.target, axes(op, at)).scratch_len(),
    }
}

pub(super) fn multiply(op: &MatMul, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    let axes = axes(op, at);
    let finish = Finish {
        alpha: (op.alpha != 1.0).then_some(op.alpha),
        column_bias: io.optional(op.extras.bias)?,
        addend: addend(&op.extras, axes.columns.len, io)?,
        clamp: bounds(&op.extras),
        ..Finish::default()
    };
    if takes_slabs(at) {
        let scaling = op
            .quantized
            .map(|(grouping, scales)| quantized::scaling(grouping, [1, scales], at, io));
        let right = Encoded {
            element: at.element(1),
            data: io.stored(1)?,
            scaling: scaling.transpose()?,
        };
        Slabs::new(at.target, axes).run(io.input(0)?, &right, finish, io.output(0)?, io.scratch()?);
    } else {
        Product::new(at.target, axes).run(io.floats(0)?, finish, io.output(0)?, io.scratch()?);
    }
    Ok(())
}

fn plane(dims: &[usize]) -> [usize; 2] {
    [
        if dims.len() == 4 { dims[2] } else { 1 },
        dims[dims.len() - 1],
    ]
}

fn window(op: &ir::Window, [input, output]: [[usize; 2]; 2], at: &Setting<'_>) -> Window {
    let pad = op.before.each_ref().map(|before| before.length(at.symbols));
    Window {
        input,
        output,
        kernel: op.kernel,
        stride: op.stride,
        dilation: op.dilation,
        pad,
    }
}

pub(super) fn conv_shape(op: &Conv, at: &Setting<'_>) -> Shape {
    let (x, weights, y) = match op.pass {
        ir::Pass::Forward => (at.input(0), at.input(1), at.output(0)),
        ir::Pass::Input => (at.output(0), at.input(1), at.input(0)),
        ir::Pass::Weights => (at.input(0), at.output(0), at.input(1)),
    };
    let mut window = window(&op.window, [plane(x), plane(y)], at);
    if op.pool.is_some() {
        let padded =
            |i: usize| window.pad[i] + window.input[i] + op.window.after[i].length(at.symbols);
        window.output = [0, 1].map(|i| (padded(i) - window.reach(i) - 1) / window.stride[i] + 1);
    }
    Shape {
        batch: x[0],
        groups: op.groups,
        inputs: weights[1],
        outputs: weights[0] / op.groups,
        window,
    }
}

pub(super) fn with_conv_plan<R>(
    op: &Conv,
    at: &Setting<'_>,
    then: impl FnOnce(&dyn Plan) -> R,
) -> R {
    let shape = conv_shape(op, at);
    let pass = match op.pass {
        ir::Pass::Forward => Pass::Forward,
        ir::Pass::Input => Pass::Input,
        ir::Pass::Weights => Pass::Weights,
    };
    match &op.pool {
        Some(pool) => then(&Pooled::new(
            at.target,
            shape,
            window(pool, [shape.window.output, plane(at.output(0))], at),
        )),
        None => conv::with_plan(at.target, shape, pass, then),
    }
}

pub(super) fn convolve(op: &Conv, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    let stride = at.output(0)[if op.pass == ir::Pass::Weights { 1 } else { 2 }..]
        .iter()
        .product();
    let (scale, bias) = (io.optional(op.extras.scale)?, io.optional(op.extras.bias)?);
    let epilogue = Epilogue {
        scale,
        bias,
        residual: addend(&op.extras, stride, io)?,
        clamp: bounds(&op.extras),
    };
    let (operands, result, scratch) = (io.floats(0)?, io.output(0)?, io.scratch()?);
    with_conv_plan(op, at, |plan| plan.run(operands, epilogue, result, scratch));
    Ok(())
}

pub(super) fn planes(op: &ir::Window, backward: bool, at: &Setting<'_>) -> Result<Planes> {
    let (x, y) = if backward {
        (at.output(0), at.input(0))
    } else {
        (at.input(0), at.output(0))
    };
    let window = window(op, [plane(x), plane(y)], at);
    if Stencil::new(at.target, window).scratch_len() > MAX_STENCIL_FLOATS {
        return Err(unsupported!(
            "the rows under its window hold over {MAX_STENCIL_FLOATS} elements"
        ));
    }
    Ok(Planes::new(at.target, window, x[0] * x[1]))
}

pub(super) fn max_pool(op: &ir::Window, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    MaxPool(planes(op, false, at)?).pool(
        io.input(0)?,
        io.output(0)?,
        io.optional_output(1)?,
        io.scratch()?,
    );
    Ok(())
}

pub(super) fn max_pool_gradient(
    op: &ir::Window,
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    MaxPool(planes(op, true, at)?).spread(io.input(0)?, io.input(1)?, io.output(0)?);
    Ok(())
}

pub(super) fn averaging(
    op: &ir::Window,
    counts_padding: bool,
    backward: bool,
    at: &Setting<'_>,
) -> Result<AveragePool> {
    let counted_padding =
        counts_padding.then(|| op.after.each_ref().map(|after| after.length(at.symbols)));
    Ok(AveragePool {
        planes: planes(op, backward, at)?,
        counted_padding,
    })
}

pub(super) fn average_pool(
    op: &ir::Window,
    counts_padding: bool,
    backward: bool,
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    let run = if backward {
        AveragePool::spread
    } else {
        AveragePool::pool
    };
    run(
        &averaging(op, counts_padding, backward, at)?,
        io.input(0)?,
        io.output(0)?,
        io.scratch()?,
    );
    Ok(())
}

pub(super) fn attention(op: &ir::Attention, at: &Setting<'_>) -> Attention {
    let ([queries, keys, values], length) = (
        [0, 1, 2].map(|input| &op.stacks[input]),
        |size: &ir::Size| size.length(at.symbols),
    );
    Attention {
        target: at.target,
        matrices: queries
            .matrices
            .iter()
            .map(|digit| length(&digit.len))
            .product(),
        abreast: length(&op.abreast),
        queries: length(&queries.rows.len),
        keys: length(&keys.rows.len),
        depth: length(&keys.columns.len),
        width: length(&values.columns.len),
        contiguous: [queries, keys, values]
            .iter()
            .all(|stack| stack.columns.stride.is(1)),
        scale: op.scale,
        cap: op.cap,
        masked: op.masked,
        hides_nan: op.hides_nan,
    }
}

pub(super) fn attend(op: &ir::Attention, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    let length = |size: &ir::Size| size.length(at.symbols);
    let digits = op.stacks.iter().map(|stack| {
        stack
            .matrices
            .iter()
            .map(|digit| (length(&digit.len), length(&digit.stride)))
            .collect()
    });
    let digits: SmallVec<[SmallVec<[_; 8]>; 4]> = digits.collect();
    let stack = |input: usize| {
        let stack = &op.stacks[input];
        let data = io
            .input(input)?
            .get(length(&stack.first)..)
            .unwrap_or_default();
        let first = Matrix {
            data,
            row_stride: length(&stack.rows.stride),
            column_stride: length(&stack.columns.stride),
        };
        Ok::<_, Fault>(Stack {
            first,
            digits: &digits[input],
        })
    };
    let band = op
        .behind
        .zip(io.optional(op.stacks.len())?)
        .map(|(behind, starts)| Band { starts, behind });
    let bias = (op.stacks.len() > 3).then(|| stack(3)).transpose()?;
    let operands = attention::Operands {
        queries: stack(0)?,
        keys: stack(1)?,
        values: stack(2)?,
        bias,
        band,
    };
    attention(op, at).run(&operands, io.output(0)?, io.scratch()?);
    Ok(())
}

pub(super) fn band(behind: usize, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    Band {
        starts: io.input(0)?,
        behind,
    }
    .write_mask(plane(at.output(0)), io.output(0)?);
    Ok(())
}

pub(super) fn recurrence(cell: Cell, at: &Setting<'_>) -> Recurrence {
    let [steps, batch, hidden] = [0, 1, 2].map(|axis| at.output(0)[axis]);
    Recurrence {
        target: at.target,
        cell,
        steps,
        batch,
        hidden,
    }
}

pub(super) fn recur(cell: Cell, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    let ([projected, weights, bias], peepholes) =
        (io.floats(0)?, io.optional(6)?.unwrap_or_default());
    let operands = recurrent::Operands {
        projected,
        weights,
        bias,
        lengths: io.input(3)?,
        peepholes,
    };
    let (state, memory) = (io.output(1)?, io.optional_output(2)?.unwrap_or_default());
    state.copy_from_slice(io.input(4)?);
    memory.copy_from_slice(io.optional(5)?.unwrap_or_default());
    recurrence(cell, at)
        .run(&operands, [io.output(0)?, state, memory], io.scratch()?)
        .map_err(Fault::Invalid)
}
