//! ONNX's `Attention`.

use smallvec::smallvec;

use super::definition::Accepts::{self, Any, Int};
use super::definition::{Definition, define};
use super::site::Site;
use super::{check, heads};
use crate::formula::Rule;
use crate::ir::{Builder, Result, Size, Value, Values, unsupported};
use crate::tensor::ElementType::{Bool, F32};

const ATTRIBUTES: &[Accepts] = &[
    Any("scale"),
    Any("softcap"),
    Any("q_num_heads"),
    Any("kv_num_heads"),
    Any("left_window_size"),
    Any("right_window_size"),
    Int("is_causal", &[0, 1]),
    Int("qk_matmul_output_mode", &[0, 1, 2, 3]),
    Int("softmax_precision", &[1, 10, 16]),
];

pub(super) const DEFINITIONS: &[Definition] = &[define("Attention", 7, ATTRIBUTES, lower)];

/// Input `index` with its heads first; the attribute `count` splits one of three axes.
fn by_head(b: &mut Builder, site: &Site<'_>, index: usize, count: &str) -> Result<Value> {
    let x = check::float(b, site, index)?;
    if b.rank(x) == 4 {
        return Ok(x);
    }
    let x = heads::split(b, x, site.int(count)?)?;
    b.transpose(x, &heads::SWAP_HEADS)
}

fn lower(b: &mut Builder, site: &Site<'_>) -> Result<Values> {
    if site.optional(6).is_some() {
        return Err(unsupported!("input nonpad_kv_seqlen"));
    }
    let query = by_head(b, site, 0, "q_num_heads")?;
    let (mut key, mut value) = (
        by_head(b, site, 1, "kv_num_heads")?,
        by_head(b, site, 2, "kv_num_heads")?,
    );
    let mut past = Size::ZERO;
    if site.optional(4).or(site.optional(5)).is_some() {
        let (keys, values) = (
            by_head(b, site, 4, "kv_num_heads")?,
            by_head(b, site, 5, "kv_num_heads")?,
        );
        (past, key, value) = (
            b.dims(keys)[2].clone(),
            b.concat(&[keys, key], 2)?,
            b.concat(&[values, value], 2)?,
        );
    }
    let settings = [site.float("scale")?, site.float("softcap")?];
    let attended = heads::attend(b, [query, key, value], settings, |b, dims| {
        masks(b, site, dims, &past)
    })?;
    let result = if b.rank(site.input(0)?) == 4 {
        attended.result
    } else {
        heads::join(b, attended.result)?
    };
    let stage = site.int("qk_matmul_output_mode")?.unwrap_or(0).clamp(0, 3);
    Ok(smallvec![
        result,
        key,
        value,
        attended.stages[stage as usize]
    ])
}

/// What the mask, causality and windows add to the scores, after `past` cached keys.
fn masks(b: &mut Builder, site: &Site<'_>, dims: &[Size], past: &Size) -> Result<Vec<Value>> {
    let (open, closed) = (b.scalar(F32, 0.0)?, b.scalar(F32, f64::NEG_INFINITY)?);
    let mut bias = site.optional(3);
    if let Some(mask) = &mut bias {
        if b.element(*mask) == Bool {
            *mask = b.select(*mask, open, closed)?;
        }
        b.same_type(*mask, open)?;
        let mut margins = vec![[Size::ZERO, Size::ZERO]; b.rank(*mask)];
        if let Some((margin, keys)) = margins.last_mut().zip(b.dims(*mask).last()) {
            margin[1] = b.symbols.most(&(&dims[3] - keys), 0);
        }
        *mask = b.pad(*mask, &margins, closed)?;
    }
    let window = |name| {
        site.int(name).map(|size| {
            size.filter(|&size| size >= 0)
                .map(|size| size.min(check::FAR))
        })
    };
    let (ahead, behind) = (window("right_window_size")?, window("left_window_size")?);
    if check::flag(site, "is_causal", false)? || ahead == Some(0) {
        let start = b.of_sizes(&[], std::slice::from_ref(past))?;
        let band = heads::band(
            b,
            start,
            behind.map_or(usize::MAX, |size| size as usize),
            dims,
        )?;
        return Ok(bias.into_iter().chain([band]).collect());
    }
    for (rule, reach) in [
        (Rule::LessOrEqual, ahead),
        (Rule::GreaterOrEqual, behind.map(|size| -size)),
    ] {
        if let Some(reach) = reach {
            let visible = b.diagonal(dims, rule, &(past + reach))?;
            bias = Some(b.select(visible, bias.unwrap_or(open), closed)?);
        }
    }
    Ok(bias.into_iter().collect())
}
