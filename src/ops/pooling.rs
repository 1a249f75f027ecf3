//! `MaxPool` and `AveragePool` over one or two spatial axes.

use super::check;
use super::definition::Accepts::Any;
use super::definition::{Definition, define, one};
use super::site::Site;
use super::window::{AUTO_PAD, Attributes, with_plane};
use crate::ir::{Builder, Op, Result, Shape, Type, Window};
use crate::tensor::ElementType::{F32, U8};

pub(super) const DEFINITIONS: &[Definition] = &[
    // The storage order only affects the second output, which is refused.
    define(
        "MaxPool",
        1,
        &[
            AUTO_PAD,
            Any("ceil_mode"),
            Any("dilations"),
            Any("kernel_shape"),
            Any("pads"),
            Any("storage_order"),
            Any("strides"),
        ],
        |b, site| {
            let (window, dims) = read(b, site)?;
            let marks_winners = b.learning.has_backward && window.taps() <= Window::MAX_MARKED_TAPS;
            let types = [F32, U8].map(|element| Type::new(element, &dims));
            one(Ok(b.add_many(
                Op::MaxPool(window),
                &[site.input(0)?],
                &types[..1 + usize::from(marks_winners)],
            )?[0]))
        },
    ),
    define(
        "AveragePool",
        1,
        &[
            AUTO_PAD,
            Any("ceil_mode"),
            Any("count_include_pad"),
            Any("dilations"),
            Any("kernel_shape"),
            Any("pads"),
            Any("strides"),
        ],
        |b, site| {
            let ((window, dims), counts_padding) = (
                read(b, site)?,
                check::flag(site, "count_include_pad", false)?,
            );
            one(b.add(
                Op::AveragePool {
                    window,
                    counts_padding,
                    transposed: false,
                },
                &[site.input(0)?],
                F32,
                &dims,
            ))
        },
    ),
];

fn read(b: &Builder, site: &Site<'_>) -> Result<(Box<Window>, Shape)> {
    let dims = b.dims(check::float(b, site, 0)?);
    let (window, plane) = Attributes::read(b, site, &dims, None)?.sliding()?;
    Ok((window.into(), with_plane(&dims, dims[1].clone(), &plane)))
}
