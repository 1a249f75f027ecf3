//! The `Elements` and `ND` gathers and scatters. Each turns its indices into row numbers of the
//! flattened data, and then is an ordinary gather or scatter.

use super::scatter::scatter;
use super::{Indices, gather};
use crate::graph::Dims;
use crate::ops::Accepts::{Any, Text};
use crate::ops::registry::{define, one};
use crate::ops::view::reshape;
use crate::ops::walk::{Strides, Walk, strides};
use crate::ops::{Accepts, Definition, Flow, Io, Op, Result, Site, Value, Values, check, invalid};
use crate::tensor::ElementType::{self, I64};

const REDUCTION: Accepts = Text("reduction", &["none", "add"]);

pub(super) const DEFINITIONS: &[Definition] = &[
    define("GatherElements", 2, &[Any("axis")], |flow, site| {
        let (rows, addresses) = by_element(flow, site)?;
        one(gather(flow, rows, addresses, 0))
    }),
    define("GatherND", 2, &[Any("batch_dims")], |flow, site| {
        let (rows, addresses) = by_tuple(flow, site)?;
        one(gather(flow, rows, addresses, 0))
    }),
    define("Scatter", 3, &[Any("axis")], |f, s| {
        update(f, s, by_element)
    }),
    define("ScatterElements", 3, &[Any("axis"), REDUCTION], |f, s| {
        update(f, s, by_element)
    }),
    define("ScatterND", 3, &[REDUCTION], |f, s| update(f, s, by_tuple)),
];

/// The data with its indexed axes made one, and positions along that axis.
type Located = Result<(Value, Value)>;

fn update(
    flow: &mut Flow,
    site: &Site<'_>,
    locate: fn(&mut Flow, &Site<'_>) -> Located,
) -> Result<Values> {
    let ((rows, addresses), updates) = (locate(flow, site)?, site.input(2)?);
    let expected = [&flow.dims(addresses), &flow.dims(rows)[1..]].concat();
    if flow.ty(updates).dims() != expected {
        return Err(invalid!(
            "its updates are {}, not of shape {expected:?}",
            flow.ty(updates)
        ));
    }
    let adds = site.text("reduction")? == Some("add");
    let rows = scatter(flow, [rows, addresses, updates], 0, adds)?;
    one(reshape(flow, rows, &flow.dims(site.input(0)?)))
}

fn misfit(flow: &Flow, x: Value, indices: Value) -> Located {
    Err(invalid!(
        "indices {} do not fit {}",
        flow.ty(indices),
        flow.ty(x)
    ))
}

fn by_element(flow: &mut Flow, site: &Site<'_>) -> Located {
    let (x, indices) = (site.input(0)?, site.input(1)?);
    let (axis, from, dims) = (
        check::axis_of(flow, site, x, 0)?,
        flow.dims(x),
        flow.dims(indices),
    );
    if dims.len() != from.len() || (0..dims.len()).any(|at| at != axis && dims[at] > from[at]) {
        return misfit(flow, x, indices);
    }
    let mut base = strides(&from);
    let indexed = vec![(from[axis], std::mem::take(&mut base[axis]) as usize)];
    let addresses = Addresses::add(flow, indices, &dims, &base, indexed)?;
    Ok((reshape(flow, x, &[flow.ty(x).elements()])?, addresses))
}

fn by_tuple(flow: &mut Flow, site: &Site<'_>) -> Located {
    let (x, indices) = (site.input(0)?, site.input(1)?);
    let (from, mut dims) = (flow.dims(x), flow.dims(indices));
    let batch = usize::try_from(site.int("batch_dims")?.unwrap_or(0)).unwrap_or(usize::MAX);
    let Some(end) = dims.pop().map(|tuple| tuple.saturating_add(batch)) else {
        return misfit(flow, x, indices);
    };
    if end > from.len() || dims.get(..batch) != Some(&from[..batch]) {
        return misfit(flow, x, indices);
    }
    let steps = strides(&from[..end]);
    let mut base = Strides::from(&steps[..batch]);
    base.resize(dims.len(), 0);
    let indexed = (batch..end).map(|axis| (from[axis], steps[axis] as usize));
    let addresses = Addresses::add(flow, indices, &dims, &base, indexed.collect())?;
    let mut rows = Dims::from(&from[end..]);
    rows.insert(0, from[..end].iter().product());
    Ok((reshape(flow, x, &rows)?, addresses))
}

#[derive(Debug)]
struct Addresses {
    index_type: ElementType,
    /// The part of each address that comes from its own position.
    base: Walk<1>,
    /// The length and stride of the axis that each index of a tuple runs along.
    indexed: Vec<(usize, usize)>,
}

impl Addresses {
    fn add(
        flow: &mut Flow,
        indices: Value,
        dims: &[usize],
        base: &[isize],
        indexed: Vec<(usize, usize)>,
    ) -> Result<Value> {
        let op = Self {
            index_type: Indices::element(flow, indices)?,
            base: Walk::new(dims, [base]),
            indexed,
        };
        flow.add(op, &[indices], I64, dims)
    }
}

impl Op for Addresses {
    fn name(&self) -> &str {
        "Addresses"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (indices, output) = (Indices::new(io, 0, self.index_type)?, io.output::<i64>(0)?);
        let [step] = self.base.steps();
        self.base.runs(0, output.len(), |run, [start]| {
            for (address, at) in output[run].iter_mut().zip(0..) {
                *address = (start + at * step) as i64;
            }
        });
        for (tuple, address) in output.iter_mut().enumerate() {
            for (at, &(length, stride)) in (tuple * self.indexed.len()..).zip(&self.indexed) {
                *address += (indices.position(at, length)? * stride) as i64;
            }
        }
        Ok(())
    }
}
