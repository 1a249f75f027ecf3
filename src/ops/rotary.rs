//! Rotary position embeddings.

use super::definition::Accepts::{Any, Int};
use super::definition::{Definition, define, one};
use super::site::Site;
use super::{check, heads};
use crate::ir::{Builder, Result, Size, Value, invalid};
use crate::tensor::ElementType::I64;

pub(super) const DEFINITIONS: &[Definition] = &[
    define(
        "RotaryEmbedding",
        4,
        &[
            Any("num_heads"),
            Any("rotary_embedding_dim"),
            Int("interleaved", &[0, 1]),
        ],
        |b, site| {
            one(lower(
                b,
                site,
                site.int("num_heads")?,
                [site.input(1)?, site.input(2)?],
                site.optional(3),
            ))
        },
    ),
    define(
        "com.microsoft.RotaryEmbedding",
        4,
        &[
            Any("num_heads"),
            Any("rotary_embedding_dim"),
            Int("interleaved", &[0, 1]),
        ],
        |b, site| {
            let (dims, mut positions, tables) = (
                b.dims(site.input(0)?),
                site.input(1)?,
                [site.input(2)?, site.input(3)?],
            );
            let [.., length, features] = &dims[..] else {
                return Err(invalid!("its input {} has no positions", b.list(&dims)));
            };
            // One number is the first position.
            if b.rank(positions) < 2 {
                positions = b.cast(positions, I64)?;
                positions = heads::positions(b, positions, length)?;
            }
            let implied = || {
                b.symbols
                    .divide(features, &(b.ty(tables[0]).dims.last()? * 2))
                    .map(|count| b.symbols.pin(&count))
            };
            let count = site
                .int("num_heads")?
                .filter(|&count| count != 0)
                .or_else(implied);
            one(lower(b, site, count, tables, Some(positions)))
        },
    ),
];

fn lower(
    b: &mut Builder,
    site: &Site<'_>,
    count: Option<i64>,
    tables: [Value; 2],
    positions: Option<Value>,
) -> Result<Value> {
    let x = check::float(b, site, 0)?;
    let (split, axis) = if b.rank(x) == 4 {
        (x, 1)
    } else {
        (heads::split(b, x, count)?, 2)
    };
    let (dims, features) = (b.dims(x), b.dims(split)[3].clone());
    let width = site
        .int("rotary_embedding_dim")?
        .filter(|&width| width != 0)
        .map_or(features, Size::from);
    if !b
        .ty(tables[0])
        .dims
        .last()
        .is_some_and(|pairs| b.symbols.agree(&(pairs * 2), &width))
    {
        return Err(invalid!(
            "angles {} cannot rotate {} features",
            b.show(tables[0]),
            b.list(&[width])
        ));
    }
    let turned = heads::rotate(
        b,
        (split, axis),
        tables,
        positions,
        check::flag(site, "interleaved", false)?,
    )?;
    b.reshape(turned, &dims)
}
