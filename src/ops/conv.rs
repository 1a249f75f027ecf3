//! Convolutions over one or two spatial axes.

use super::check;
use super::definition::Accepts::{self, Any};
use super::definition::{Definition, define, one};
use super::site::Site;
use super::window::{AUTO_PAD, Attributes, with_plane};
use crate::ir::{
    Axes, Builder, Conv, Extras, Op, Pass, Result, Shape, Size, Span, Value, invalid, product,
    shape,
};
use crate::tensor::ElementType::I32;

const ATTRIBUTES: &[Accepts] = &[
    Any("output_padding"),
    Any("output_shape"),
    AUTO_PAD,
    Any("dilations"),
    Any("group"),
    Any("kernel_shape"),
    Any("pads"),
    Any("strides"),
];

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Conv", 3, ATTRIBUTES.split_at(2).1, |b, site| {
        one(floats(b, site, Pass::Forward))
    }),
    // It is the input's gradient of the convolution with the same weights.
    define("ConvTranspose", 3, ATTRIBUTES, |b, site| {
        one(floats(b, site, Pass::Input))
    }),
    define("ConvInteger", 4, ATTRIBUTES.split_at(2).1, |b, site| {
        one(integers(b, site))
    }),
];

/// The convolution of the first two inputs, and the shape of its result.
fn read(b: &Builder, site: &Site<'_>, pass: Pass) -> Result<(Conv, Shape)> {
    let input = b.dims(site.input(0)?);
    let weights: Axes = b
        .ty(site.input(1)?)
        .dims
        .iter()
        .map(|dim| b.symbols.pin_length(dim))
        .collect();
    let group = site.int("group")?.unwrap_or(1);
    let mismatch = || {
        invalid!(
            "input {} does not match weights {weights:?} in {group} groups",
            b.list(&input)
        )
    };
    if input.len() != weights.len() || weights.contains(&0) {
        return Err(mismatch());
    }
    let attributes = Attributes::read(b, site, &input, weights.get(2..))?;
    let groups = usize::try_from(group)
        .ok()
        .filter(|&groups| groups > 0 && weights[0].is_multiple_of(groups));
    let groups = groups.ok_or_else(mismatch)?;
    let ((window, plane), read, written) = match pass {
        Pass::Forward => (attributes.sliding()?, weights[1] * groups, weights[0]),
        _ => (attributes.transposed()?, weights[0], weights[1] * groups),
    };
    if !b.symbols.agree(&input[1], &read.into()) {
        return Err(mismatch());
    }
    let conv = Conv {
        pass,
        groups,
        is_depthwise: weights[..2] == [groups, 1],
        window,
        extras: Extras::default(),
        pool: None,
    };
    Ok((conv, with_plane(&input, written.into(), &plane)))
}

fn floats(b: &mut Builder, site: &Site<'_>, pass: Pass) -> Result<Value> {
    let operands = [check::float(b, site, 0)?, check::float(b, site, 1)?];
    let (conv, dims) = read(b, site, pass)?;
    let bias = site
        .optional(2)
        .map(|_| check::float(b, site, 2))
        .transpose()?;
    if let Some(bias) = bias.filter(|&bias| !b.symbols.all_agree(&b.ty(bias).dims, &dims[1..2])) {
        return Err(invalid!(
            "its bias is {}, for {:?} channels",
            b.show(bias),
            dims[1]
        ));
    }
    b.convolve(
        conv,
        operands,
        Extras {
            bias,
            ..Extras::default()
        },
        &dims,
    )
}

/// The product of the filters and a matrix with a column for each position of the window.
fn integers(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let ([x, zero], [filters, filter_zeros]) =
        (check::bytes(b, site, 0)?, check::bytes(b, site, 1)?);
    let ((Conv { groups, window, .. }, dims), zero) =
        (read(b, site, Pass::Forward)?, b.reshape(zero, &[])?);
    let count = b.ty(filter_zeros).elements();
    if !count.is(1) && !b.symbols.agree(&count, &dims[1]) {
        return Err(invalid!(
            "zero points {} do not fit {}",
            b.show(filter_zeros),
            b.show(filters)
        ));
    }
    let (mut margins, spatial) = (vec![[Size::ZERO, Size::ZERO]; 2], 4 - dims.len()..2);
    margins.extend(
        spatial
            .clone()
            .map(|axis| [window.before[axis].clone(), window.after[axis].clone()]),
    );
    let mut patches = b.pad(x, &margins, zero)?;
    for axis in spatial.rev() {
        let (along, count) = (b.rank(patches) + axis - 2, &dims[dims.len() + axis - 2]);
        let taps = (0..window.kernel[axis]).map(|tap| {
            let mut spans = b.whole_spans(patches);
            spans[along] = Span {
                step: window.stride[axis] as i64,
                ..Span::new(tap * window.dilation[axis], count)
            };
            let shifted = b.slice(patches, spans)?;
            let mut dims = b.dims(shifted);
            dims.insert(2, Size::ONE);
            b.reshape(shifted, &dims)
        });
        let taps = taps.collect::<Result<Vec<_>>>()?;
        patches = b.concat(&taps, 2)?;
    }
    let (depth, positions, rows) = (
        product(&b.ty(filters).dims[1..]),
        product(&dims[2..]),
        dims[1].floor_div(groups as i64),
    );
    let patches = b.reshape(patches, &shape![&dims[0], groups, &depth, &positions])?;
    let filters = b.reshape(filters, &shape![groups, &rows, depth])?;
    let sums = b.add(
        Op::ByteProduct,
        &[filters, patches, filter_zeros, zero],
        I32,
        &shape![&dims[0], groups, rows, positions],
    )?;
    b.reshape(sums, &dims)
}
