//! From an op, its operands' types and a target, to a kernel and its parameters.
//!
//! Nothing is kept between calls and nothing is allocated, so new sizes cost no more than old ones.

mod costs;
mod evaluate;
mod movement;
mod operands;
mod pointwise;
mod products;
mod quantized;
mod rows;
mod spill;
mod training;

pub(crate) use costs::{fetchable_inputs, file_bytes, flops, scratch_bytes};
pub(crate) use evaluate::evaluate;
pub(crate) use operands::{Data, Io, Round, Setting, TypeId};
pub(crate) use spill::MomentFile;

use crate::graph::Call;
use crate::ir::{Fault, Host, Op, Result, unsupported};

/// Writes every output in full. The result depends on the inputs and the [`Round`] alone.
pub(crate) fn run(op: &Op, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    if io.outputs.iter().all(|bytes| bytes.is_empty()) {
        return Ok(());
    }
    match op {
        Op::View(first) => movement::view(*first, at, io),
        Op::Sizes(sizes) => movement::numbers(at, io, |index| sizes[index].at(at.symbols)),
        Op::Count(first) => {
            let first = first.at(at.symbols);
            movement::numbers(at, io, |index| first.wrapping_add(index as i64))
        }
        Op::Cast => pointwise::cast(at, io),
        Op::Broadcast => movement::broadcast(at, io),
        Op::Transpose(order) => movement::transpose(order, at, io),
        Op::Slice(spans) => movement::slice(spans, at, io),
        Op::Surround(spans) => movement::surround(spans, at, io),
        Op::Concat { axis } => movement::concat(*axis, at, io),
        Op::Gather { axis } => movement::gather(*axis, at, io),
        Op::Scatter { axis, adds } => movement::scatter(*axis, *adds, at, io),
        Op::Addresses { base, indexed } => movement::addresses(base, indexed, at, io),
        Op::Extension {
            border,
            front,
            length,
        } => movement::extension(*border, [front, length], at, io),
        Op::Nearest(resize, rounding) => movement::nearest(resize, *rounding, at, io),
        Op::Neighbours(resize, filter) => movement::neighbours(resize, filter, at, io),
        Op::Resample { axis, transposed } => movement::resample(*axis, *transposed, at, io),
        Op::Place => movement::place(at.output(0).len() - 2, at, io),
        Op::Append { axis } => movement::place(*axis, at, io),

        Op::Unary(function) => pointwise::unary(*function, at, io),
        Op::UnaryGradient(function) => pointwise::unary_gradient(*function, at, io),
        Op::Binary(kind) => pointwise::binary(*kind, at, io),
        Op::Combine(rule) => pointwise::combine(*rule, at, io),
        Op::Select => pointwise::select(at, io),
        Op::Clamp(bounds) => pointwise::clamp(*bounds, at, io),
        Op::ClampMask(bounds) => pointwise::clamp_mask(*bounds, at, io),
        Op::ClampGradient => pointwise::clamp_gradient(at, io),
        Op::Dropout(dropout) => pointwise::dropout(*dropout, at, io),
        Op::Rotate { interleaved, back } => pointwise::rotate(*interleaved, *back, at, io),
        Op::Guard { side } => pointwise::guard(*side, io),
        Op::Merge => pointwise::merge(io),

        Op::Reduce(fold, axes) => rows::reduce(*fold, axes.clone(), at, io),
        Op::ProductOfOthers(axes) => rows::product_of_others(axes.clone(), at, io),
        Op::Extreme {
            axis,
            largest,
            last,
        } => rows::extreme(*axis, [*largest, *last], at, io),
        Op::RunningSum {
            axis,
            exclusive,
            reverse,
        } => rows::running_sum(*axis, [*exclusive, *reverse], at, io),
        Op::Softmax(softmax) => rows::softmax(softmax, at, io),
        Op::SoftmaxGradient(softmax) => rows::softmax_gradient(softmax, at, io),
        Op::Standardize(standardize) => rows::standardize(standardize, at, io),
        Op::StandardizeGradient(standardize) => rows::standardize_gradient(standardize, at, io),
        Op::ChannelAffine => rows::channel_affine(at, io),
        Op::Moments => rows::moments(at, io),
        Op::Normalize => rows::normalize(at, io),
        Op::Covariance => rows::covariance(at, io),
        Op::NormalizeGradient => rows::normalize_gradient(at, io),
        Op::NeighbourSum(reach) => rows::neighbour_sum(*reach, at, io),

        Op::Quantize(grouping) => quantized::quantize(*grouping, at, io),
        Op::Dequantize(grouping) => quantized::dequantize(*grouping, at, io),
        Op::Calibrate => quantized::calibrate(at, io),
        Op::ByteProduct => quantized::multiply_bytes(at, io),
        Op::NibbleProduct { block } => quantized::multiply_nibbles(*block, at, io),

        Op::MatMul(matmul) => products::multiply(matmul, at, io),
        Op::Conv(conv) => products::convolve(conv, at, io),
        Op::MaxPool(window) => products::max_pool(window, at, io),
        Op::MaxPoolGradient(window) => products::max_pool_gradient(window, at, io),
        Op::AveragePool {
            window,
            counts_padding,
            transposed,
        } => products::average_pool(window, *counts_padding, *transposed, at, io),
        Op::Attention(attention) => products::attend(attention, at, io),
        Op::Band { behind } => products::band(*behind, at, io),
        Op::Recurrent(cell) => products::recur(*cell, at, io),

        Op::Loss(labels, reduction) => training::loss(*labels, *reduction, at, io),
        Op::Accumulate => training::accumulate(at, io),
        Op::Update(optimizer) => training::update(*optimizer, at, io),
        Op::SpilledUpdate(optimizer, weight) => {
            spill::update(training::step(*optimizer, io)?, *weight, at, io)
        }
        Op::AddSquares => training::add_squares(io),
        Op::ClipFactor(limit) => training::clip_factor(*limit, io),
        Op::Assign => movement::view(0, at, io),

        Op::Host(host) => call(host, io),
        Op::Sequence { .. } => Err(unsupported!("only SequenceAt can read a sequence")),
        Op::Opaque => Err(unsupported!("it can be sized, and not run")),
    }
}

fn call(host: &Host, io: &mut Io<'_, '_>) -> Result<()> {
    let (inputs, scratch) = (io.all_inputs()?, io.scratch()?);
    let outputs = io
        .outputs
        .iter_mut()
        .map(|bytes| Some(&mut **bytes))
        .collect();
    let mut call = Call {
        inputs: &inputs,
        input_types: &host.inputs,
        outputs,
        output_types: &host.outputs,
        scratch,
    };
    host.operator.run(&mut call).map_err(Fault::Host)
}
