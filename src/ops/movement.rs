//! Joining, repeating and reordering.

use super::check;
use super::definition::Accepts::{self, Any, Text};
use super::definition::Halves::Moved;
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::ir::{Builder, Result, Size, Value, Values, invalid, shape};

const BLOCKS: &[Accepts] = &[Any("blocksize"), Text("mode", &["DCR", "CRD"])];

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Concat", usize::MAX, &[Any("axis")], |b, site| {
        let parts = check::all_inputs(site)?;
        let axis = check::axis(
            check::required(site.int("axis")?, "attribute axis")?,
            b.rank(parts[0]),
        )?;
        one(b.concat(&parts, axis))
    })
    .with(Moved),
    define("Expand", 2, &[], |b, site| {
        let dims = check::lengths_in(b, site.input(1)?, "shape")?;
        one(b.broadcast(site.input(0)?, &dims))
    })
    .with(Moved),
    define("Tile", 2, &[], |b, site| one(tile(b, site))).with(Moved),
    define("Transpose", 1, &[Any("perm")], |b, site| {
        let x = site.input(0)?;
        let order = match site.ints("perm")? {
            Some(listed) => check::axes(listed, b.rank(x))?,
            None => (0..b.rank(x)).rev().collect(),
        };
        if order.len() != b.rank(x) {
            return Err(invalid!("perm {order:?} does not fit {}", b.show(x)));
        }
        one(b.transpose(x, &order))
    })
    .with(Moved),
    define("DepthToSpace", 1, BLOCKS, |b, site| {
        let ([n, c, h, w], side) = image_and_block(b, site)?;
        let c = c.floor_div(side * side);
        let (split, order) = match site.text("mode")? {
            Some("CRD") => (shape![&n, &c, side, side, &h, &w], [0, 1, 4, 2, 5, 3]),
            _ => (shape![&n, side, side, &c, &h, &w], [0, 3, 4, 1, 5, 2]),
        };
        regroup(b, site, &split, order, &[n, c, h * side, w * side])
    })
    .with(Moved),
    define("SpaceToDepth", 1, BLOCKS, |b, site| {
        let ([n, c, h, w], side) = image_and_block(b, site)?;
        let (h, w) = (h.floor_div(side), w.floor_div(side));
        let order = if site.text("mode")? == Some("CRD") {
            [0, 1, 3, 5, 2, 4]
        } else {
            [0, 3, 5, 1, 2, 4]
        };
        regroup(
            b,
            site,
            &shape![&n, &c, &h, side, &w, side],
            order,
            &[n, c * (side * side), h, w],
        )
    })
    .with(Moved),
];

fn tile(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let (mut x, repeats) = (
        site.input(0)?,
        check::lengths_in(b, site.input(1)?, "repeats")?,
    );
    if repeats.len() != b.rank(x) {
        return Err(invalid!(
            "{} repeats do not fit {}",
            repeats.len(),
            b.show(x)
        ));
    }
    for (axis, times) in repeats
        .into_iter()
        .enumerate()
        .filter(|(_, times)| !times.is(1))
    {
        let mut dims = b.dims(x);
        dims.insert(axis, Size::ONE);
        x = b.reshape(x, &dims)?;
        dims[axis] = times;
        x = b.broadcast(x, &dims)?;
        let times = dims.remove(axis);
        dims[axis] = times * &dims[axis];
        x = b.reshape(x, &dims)?;
    }
    Ok(x)
}

fn image_and_block(b: &Builder, site: &Site<'_>) -> Result<([Size; 4], i64)> {
    let (x, block) = (
        site.input(0)?,
        check::required(site.int("blocksize")?, "blocksize")?,
    );
    match (b.dims(x).into_vec().try_into(), block) {
        (Ok(dims), 1..=1024) => Ok((dims, block)),
        _ => Err(invalid!("blocks of {block} do not fit {}", b.show(x))),
    }
}

fn regroup(
    b: &mut Builder,
    site: &Site<'_>,
    split: &[Size],
    order: [usize; 6],
    joined: &[Size],
) -> Result<Values> {
    let x = b.reshape(site.input(0)?, split)?;
    let x = b.transpose(x, &order)?;
    one(b.reshape(x, joined))
}
