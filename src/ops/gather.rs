//! Reading and writing at indices. The `Elements` and `ND` forms turn theirs into row numbers of
//! the flattened data, and then are an ordinary gather or scatter.

use super::check;
use super::definition::Accepts::{self, Any, Text};
use super::definition::Halves::Moved;
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::ir::build::strides;
use crate::ir::{Builder, Op, Result, Size, Value, Values, invalid, product, shape};
use crate::tensor::ElementType::I64;

const REDUCTION: Accepts = Text("reduction", &["none", "add"]);

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Gather", 2, &[Any("axis")], |b, site| {
        let (x, indices) = (site.input(0)?, site.input(1)?);
        let axis = check::axis_of(b, site, x, 0)?;
        one(b.gather(x, indices, axis))
    })
    .with(Moved),
    define("GatherElements", 2, &[Any("axis")], |b, site| {
        read(b, site, by_element)
    })
    .with(Moved),
    define("GatherND", 2, &[Any("batch_dims")], |b, site| {
        let is_plain = site.int("batch_dims")?.unwrap_or(0) == 0 && b.rank(site.input(1)?) > 0;
        if is_plain && let Some(rows) = b.gather_counted(site.input(0)?, site.input(1)?)? {
            return one(Ok(rows));
        }
        read(b, site, by_tuple)
    })
    .with(Moved),
    define("Scatter", 3, &[Any("axis")], |b, s| {
        update(b, s, by_element)
    }),
    define("ScatterElements", 3, &[Any("axis"), REDUCTION], |b, s| {
        update(b, s, by_element)
    }),
    define("ScatterND", 3, &[REDUCTION], |b, s| update(b, s, by_tuple)),
];

/// The data with its indexed axes made one, and positions along that axis.
type Located = Result<(Value, Value)>;
type Locate = fn(&mut Builder, &Site<'_>) -> Located;

fn read(b: &mut Builder, site: &Site<'_>, locate: Locate) -> Result<Values> {
    let (rows, addresses) = locate(b, site)?;
    one(b.gather(rows, addresses, 0))
}

fn update(b: &mut Builder, site: &Site<'_>, locate: Locate) -> Result<Values> {
    let ((rows, addresses), updates) = (locate(b, site)?, site.input(2)?);
    let expected = [&b.dims(addresses), &b.dims(rows)[1..]].concat();
    if !b.symbols.all_agree(&b.ty(updates).dims, &expected) {
        return Err(invalid!(
            "its updates are {}, not of shape {}",
            b.show(updates),
            b.list(&expected)
        ));
    }
    let (rows, dims) = (
        b.scatter(
            [rows, addresses, updates],
            0,
            site.text("reduction")? == Some("add"),
        )?,
        b.dims(site.input(0)?),
    );
    one(b.reshape(rows, &dims))
}

fn misfit(b: &Builder, x: Value, indices: Value) -> Located {
    Err(invalid!(
        "indices {} do not fit {}",
        b.show(indices),
        b.show(x)
    ))
}

fn by_element(b: &mut Builder, site: &Site<'_>) -> Located {
    let (x, indices) = (site.input(0)?, site.input(1)?);
    let (axis, from, dims) = (check::axis_of(b, site, x, 0)?, b.dims(x), b.dims(indices));
    if dims.len() != from.len()
        || (0..dims.len()).any(|at| at != axis && !b.symbols.at_least(&from[at], &dims[at]))
    {
        return misfit(b, x, indices);
    }
    b.check_indices(indices)?;
    let mut base = strides(&from).to_vec();
    let indexed = vec![[from[axis].clone(), std::mem::take(&mut base[axis])]];
    Ok((
        b.reshape(x, &[product(&from)])?,
        b.add(Op::Addresses { base, indexed }, &[indices], I64, &dims)?,
    ))
}

fn by_tuple(b: &mut Builder, site: &Site<'_>) -> Located {
    let (x, indices) = (site.input(0)?, site.input(1)?);
    let (from, mut dims) = (b.dims(x), b.dims(indices));
    let batch = usize::try_from(site.int("batch_dims")?.unwrap_or(0)).unwrap_or(usize::MAX);
    let end = dims
        .pop()
        .map(|tuple| b.symbols.pin_length(&tuple).saturating_add(batch));
    let Some(end) = end.filter(|&end| {
        end <= from.len()
            && batch <= dims.len()
            && b.symbols.all_agree(&dims[..batch], &from[..batch])
    }) else {
        return misfit(b, x, indices);
    };
    b.check_indices(indices)?;
    let steps = strides(&from[..end]);
    let mut base = steps[..batch].to_vec();
    base.resize(dims.len(), Size::ZERO);
    let indexed = (batch..end)
        .map(|axis| [from[axis].clone(), steps[axis].clone()])
        .collect();
    let rows = b.reshape(x, &[&shape![product(&from[..end])], &from[end..]].concat())?;
    Ok((
        rows,
        b.add(Op::Addresses { base, indexed }, &[indices], I64, &dims)?,
    ))
}
