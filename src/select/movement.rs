//! Steps that move elements, or make the tables that say where from.

use smallvec::SmallVec;

use super::operands::{Io, Setting};
use crate::formula::{Border, Filter, Rounding};
use crate::graph::MAX_RANK;
use crate::ir::{self, Fault, Resize, Result, Size, Span};
use crate::kernels::gather::{self, Indices};
use crate::kernels::resample::{self, Change, Neighbours, Scale};
use crate::kernels::strided::{self, Strided};
use crate::kernels::walk::{Around, Strides, Walk, strides};
use crate::kernels::wide::{WIDE_BLOCK, Wide};
use crate::tensor::ElementType::I32;

pub(super) fn view(first: usize, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    io.stored(0)?
        .read(first * at.element(0).bits() as usize / 8, io.output(0)?);
    Ok(())
}

pub(super) fn numbers(
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
    number: impl Fn(usize) -> i64,
) -> Result<()> {
    let mut block = [0; WIDE_BLOCK];
    for (index, output) in io
        .output::<u8>(0)?
        .chunks_mut(WIDE_BLOCK * at.width())
        .enumerate()
    {
        let block = &mut block[..output.len() / at.width()];
        block
            .iter_mut()
            .zip(index * WIDE_BLOCK..)
            .for_each(|(to, index)| *to = number(index));
        i64::write(at.output_type(0).element(), output, 0, block);
    }
    Ok(())
}

fn read(first: usize, walk: Walk<1>, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    Strided {
        width: at.width(),
        first,
        walk,
    }
    .read(at.target, io.input(0)?, io.output(0)?);
    Ok(())
}

pub(super) fn broadcast(at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    read(0, Walk::stretched(at.output(0), [at.input(0)]), at, io)
}

pub(super) fn transpose(order: &[usize], at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    let from = strides(at.input(0));
    read(
        0,
        Walk::new(
            at.output(0),
            [&Strides::from_iter(order.iter().map(|&axis| from[axis]))],
        ),
        at,
        io,
    )
}

/// Where the elements of `part` lie in `whole`.
fn window(spans: &[Span], [whole, part]: [&[usize]; 2], symbols: &[i64]) -> (usize, Walk<1>) {
    let axes = || spans.iter().zip(strides(whole));
    let steps = Strides::from_iter(axes().map(|(span, stride)| span.step as isize * stride));
    (
        axes()
            .map(|(span, stride)| span.start.length(symbols) * stride as usize)
            .sum(),
        Walk::new(part, [&steps]),
    )
}

pub(super) fn slice(spans: &[Span], at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    let (first, walk) = window(spans, [at.input(0), at.output(0)], at.symbols);
    read(first, walk, at, io)
}

pub(super) fn surround(spans: &[Span], at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    let (first, walk) = window(spans, [at.output(0), at.input(0)], at.symbols);
    Strided {
        width: at.width(),
        first,
        walk,
    }
    .write(at.target, [io.input(0)?, io.input(1)?], io.output(0)?);
    Ok(())
}

pub(super) fn concat(axis: usize, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    strided::concatenate(
        at.target,
        Around::axis(at.output(0), axis).outer,
        &io.all_inputs()?,
        io.output(0)?,
    );
    Ok(())
}

/// The last two inputs are the rows and their starts.
pub(super) fn place(axis: usize, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    let (around, rows) = (Around::axis(at.output(0), axis), io.inputs.len() - 2);
    let around = Around {
        inner: around.inner * at.width(),
        ..around
    };
    strided::place_rows(
        around,
        io.optional(rows.checked_sub(1))?,
        io.input(rows)?,
        io.input(rows + 1)?,
        io.output(0)?,
    )
    .map_err(Fault::Invalid)
}

fn indices<'a>(input: usize, at: &Setting<'_>, io: &Io<'_, 'a>) -> Result<Indices<'a>> {
    match at.element(input) {
        I32 => io.input(input).map(Indices::Narrow),
        _ => io.input(input).map(Indices::Wide),
    }
}

pub(super) fn gather(axis: usize, at: &Setting<'_>, io: &mut Io<'_, '_>) -> Result<()> {
    gather::gather(
        at.target,
        Around::axis(at.input(0), axis),
        at.width(),
        io.stored(0)?,
        indices(1, at, io)?,
        io.output(0)?,
    )
    .map_err(Fault::Invalid)
}

pub(super) fn scatter(
    axis: usize,
    adds: bool,
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    let (around, indices, output) = (
        Around::axis(at.output(0), axis),
        indices(1, at, io)?,
        io.output::<u8>(0)?,
    );
    io.replaceable(0)?.load(output, 0);
    let add = |row: &mut [f32], update: &[f32]| {
        row.iter_mut()
            .zip(update)
            .for_each(|(sum, term)| *sum += term)
    };
    match adds {
        true => gather::scatter(
            around,
            indices,
            io.input(2)?,
            bytemuck::cast_slice_mut(output),
            add,
        ),
        false => gather::scatter(
            around,
            indices,
            io.input(2)?,
            output,
            <[u8]>::copy_from_slice,
        ),
    }
    .map_err(Fault::Invalid)
}

pub(super) fn addresses(
    base: &[Size],
    indexed: &[[Size; 2]],
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    let base = Strides::from_iter(base.iter().map(|stride| stride.at(at.symbols) as isize));
    let indexed = indexed
        .iter()
        .map(|[length, stride]| (length.length(at.symbols), stride.length(at.symbols)));
    let indexed = SmallVec::<[_; MAX_RANK]>::from_iter(indexed);
    gather::addresses(
        &Walk::new(at.output(0), [&base]),
        &indexed,
        indices(0, at, io)?,
        io.output(0)?,
    )
    .map_err(Fault::Invalid)
}

pub(super) fn extension(
    border: Border,
    [front, length]: [&Size; 2],
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    resample::extend(
        border,
        front.at(at.symbols),
        length.at(at.symbols),
        io.output(0)?,
    );
    Ok(())
}

fn change(resize: &Resize, at: &Setting<'_>) -> Change {
    let scale = match &resize.scale {
        ir::Scale::Factor(factor) => Scale::Factor(*factor),
        ir::Scale::Ratio { to, from } => Scale::Ratio {
            to: to.length(at.symbols),
            from: from.length(at.symbols),
        },
    };
    Change {
        from: resize.from.length(at.symbols),
        to: at.output(0)[0],
        scale,
        coordinates: resize.coordinates,
    }
}

pub(super) fn nearest(
    resize: &Resize,
    rounding: Rounding,
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    change(resize, at).nearest(rounding, io.output(0)?);
    Ok(())
}

pub(super) fn neighbours(
    resize: &Resize,
    filter: &Filter,
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    change(resize, at).neighbours(filter, io.output(0)?, io.output(1)?);
    Ok(())
}

pub(super) fn resample(
    axis: usize,
    transposed: bool,
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    let matrix = Neighbours {
        sources: io.input(1)?,
        weights: io.input(2)?,
        taps: at.input(1)[1],
        transposed,
    };
    resample::resample(
        at.target,
        &matrix,
        Around::axis(at.input(0), axis),
        at.output(0)[axis],
        io.input(0)?,
        io.output(0)?,
    );
    Ok(())
}
