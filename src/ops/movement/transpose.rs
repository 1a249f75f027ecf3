//! Reordering axes.

use smallvec::smallvec;

use super::strided::Strided;
use crate::graph::Dims;
use crate::ops::Accepts::{Any, Text};
use crate::ops::registry::{define, one};
use crate::ops::view::reshape;
use crate::ops::walk::{Strides, Walk, strides};
use crate::ops::{Accepts, check, invalid};
use crate::ops::{Backward, Definition, Flow, Gradients, Io, Op, Result, Site, Value};

const BLOCKS: &[Accepts] = &[Any("blocksize"), Text("mode", &["DCR", "CRD"])];

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Transpose", 1, &[Any("perm")], |flow, site| {
        let x = site.input(0)?;
        let rank = flow.dims(x).len();
        let order = match site.ints("perm")? {
            Some(listed) => check::axes(listed, rank)?,
            None => (0..rank).rev().collect(),
        };
        if order.len() != rank {
            return Err(invalid!("perm {order:?} does not fit {}", flow.ty(x)));
        }
        one(transpose(flow, x, &order))
    }),
    define("DepthToSpace", 1, BLOCKS, |flow, site| {
        let ([n, c, h, w], b) = image_and_block(flow, site)?;
        let c = c / (b * b);
        let (split, order) = match site.text("mode")? {
            Some("CRD") => ([n, c, b, b, h, w], [0, 1, 4, 2, 5, 3]),
            _ => ([n, b, b, c, h, w], [0, 3, 4, 1, 5, 2]),
        };
        one(regroup(
            flow,
            site.input(0)?,
            split,
            order,
            [n, c, h * b, w * b],
        ))
    }),
    define("SpaceToDepth", 1, BLOCKS, |flow, site| {
        let ([n, c, h, w], b) = image_and_block(flow, site)?;
        let order = match site.text("mode")? {
            Some("CRD") => [0, 1, 3, 5, 2, 4],
            _ => [0, 3, 5, 1, 2, 4],
        };
        let (split, joined) = ([n, c, h / b, b, w / b, b], [n, c * b * b, h / b, w / b]);
        one(regroup(flow, site.input(0)?, split, order, joined))
    }),
];

fn image_and_block(flow: &Flow, site: &Site<'_>) -> Result<([usize; 4], usize)> {
    let ty = flow.ty(site.input(0)?);
    let block = check::required(site.int("blocksize")?, "blocksize")?;
    match (ty.dims().try_into(), block) {
        (Ok(dims), 1..=1024) => Ok((dims, block as usize)),
        _ => Err(invalid!("blocks of {block} do not fit {ty}")),
    }
}

fn regroup(
    flow: &mut Flow,
    x: Value,
    split: [usize; 6],
    order: [usize; 6],
    joined: [usize; 4],
) -> Result<Value> {
    let x = reshape(flow, x, &split)?;
    let x = transpose(flow, x, &order)?;
    reshape(flow, x, &joined)
}

/// `x` with its axis `order[i]` as axis `i`; `order` is a permutation.
pub(crate) fn transpose(flow: &mut Flow, x: Value, order: &[usize]) -> Result<Value> {
    let from = flow.dims(x);
    let from_strides = strides(&from);
    let dims: Dims = order.iter().map(|&axis| from[axis]).collect();
    let strides: Strides = order.iter().map(|&axis| from_strides[axis]).collect();
    let source = Strided {
        width: check::width(flow, x)?,
        first: 0,
        walk: Walk::new(&dims, [&strides]),
    };
    if source.is_contiguous() {
        return reshape(flow, x, &dims);
    }
    let order = order.into();
    flow.add(Transpose { order, source }, &[x], flow.element(x), &dims)
}

#[derive(Debug)]
pub(crate) struct Transpose {
    /// For each axis of the output, the input's axis.
    pub(crate) order: Dims,
    source: Strided,
}

impl Op for Transpose {
    fn name(&self) -> &str {
        "Transpose"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        self.source.read(io)
    }

    fn carried_axis(&self, _: usize, axis: usize) -> Option<usize> {
        self.order.iter().position(|&from| from == axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let axes = 0..self.order.len();
        let inverse: Dims = axes.filter_map(|axis| self.carried_axis(0, axis)).collect();
        Ok(smallvec![Some(transpose(flow, at.seed()?, &inverse)?)])
    }
}
