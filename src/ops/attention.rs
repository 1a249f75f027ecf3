//! Attention and rotary position embeddings, in terms of other operators.

use smallvec::smallvec;

use super::Accepts::{Any, Int};
use super::cast::scalar;
use super::elementwise::{Function, Rule, add, multiply, scaled, select, subtract, unary};
use super::generate::band;
use super::movement::{concat, pad, slice_axis, transpose};
use super::registry::{define, one};
use super::softmax::masked_softmax;
use super::view::reshape;
use super::walk::broadcast_dims;
use super::{Accepts, Definition, Flow, Result, Site, Value, Values};
use super::{apply, check, invalid, unsupported};
use crate::tensor::ElementType::{Bool, F32};

const ATTENTION: &[Accepts] = &[
    Any("scale"),
    Any("softcap"),
    Any("q_num_heads"),
    Any("kv_num_heads"),
    Any("left_window_size"),
    Any("right_window_size"),
    Int("is_causal", &[0, 1]),
    Int("qk_matmul_output_mode", &[0, 1, 2, 3]),
    Int("softmax_precision", &[1]),
];
const ROTARY: &[Accepts] = &[
    Any("num_heads"),
    Any("rotary_embedding_dim"),
    Int("interleaved", &[0, 1]),
];

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Attention", 7, ATTENTION, attention),
    define("RotaryEmbedding", 4, ROTARY, |f, s| one(rotary(f, s))),
];

const SWAP_HEADS: [usize; 4] = [0, 2, 1, 3];

/// Input `index` as batch, heads, positions and features; the attribute `heads` splits a 3D input.
fn by_head(flow: &mut Flow, site: &Site<'_>, index: usize, heads: &str) -> Result<Value> {
    let x = check::float(flow, site, index)?;
    match (&flow.dims(x)[..], site.int(heads)?) {
        ([_, (1..), _, _], _) => Ok(x),
        (&[batch, positions, features], Some(heads @ 1..)) => {
            let x = reshape(
                flow,
                x,
                &[batch, positions, heads as usize, features / heads as usize],
            )?;
            transpose(flow, x, &SWAP_HEADS)
        }
        (dims, _) => Err(invalid!(
            "input {index} of shape {dims:?} needs 4 axes, or 3 and {heads}"
        )),
    }
}

/// Undoes [`by_head`], if input 0 has three axes.
fn like_input(flow: &mut Flow, site: &Site<'_>, y: Value) -> Result<Value> {
    if flow.dims(site.input(0)?).len() == 4 {
        return Ok(y);
    }
    let dims = flow.dims(y);
    let y = transpose(flow, y, &SWAP_HEADS)?;
    reshape(flow, y, &[dims[0], dims[2], dims[1] * dims[3]])
}

fn attention(flow: &mut Flow, site: &Site<'_>) -> Result<Values> {
    if site.optional(6).is_some() {
        return Err(unsupported!("input nonpad_kv_seqlen"));
    }
    let query = by_head(flow, site, 0, "q_num_heads")?;
    let mut key = by_head(flow, site, 1, "kv_num_heads")?;
    let mut value = by_head(flow, site, 2, "kv_num_heads")?;
    let fresh = flow.dims(key)[2];
    if site.optional(4).or(site.optional(5)).is_some() {
        let [keys, values] = [4, 5].map(|index| by_head(flow, site, index, "kv_num_heads"));
        (key, value) = (
            concat(flow, &[keys?, key], 2)?,
            concat(flow, &[values?, value], 2)?,
        );
    }
    let [q, k, v] = [query, key, value].map(|x| flow.dims(x));
    if q[0] != k[0] || q[3] != k[3] || q[1] % k[1] != 0 || k[..3] != v[..3] {
        return Err(invalid!(
            "queries {q:?}, keys {k:?} and values {v:?} do not fit"
        ));
    }
    // The heads that share a key are the rows of one product.
    let (rows, scores_dims) = (q[1] / k[1] * q[2], [q[0], q[1], q[2], k[2]]);
    let query = scaled(
        flow,
        query,
        site.float("scale")?.unwrap_or((q[3] as f32).powf(-0.5)),
    )?;
    let query = reshape(flow, query, &[q[0], k[1], rows, q[3]])?;
    let columns = transpose(flow, key, &[0, 1, 3, 2])?;
    let raw = apply(flow, "MatMul", &[query, columns], &[])?;
    let raw = reshape(flow, raw, &scores_dims)?;
    let mut capped = raw;
    if let Some(cap) = site.float("softcap")?.filter(|&cap| cap > 0.0) {
        capped = scaled(flow, capped, 1.0 / cap)?;
        capped = unary(flow, Function::Tanh, capped)?;
        capped = scaled(flow, capped, cap)?;
    }
    let masked = match bias(flow, site, &scores_dims, (k[2] - fresh) as i64)? {
        Some(bias) => add(flow, capped, bias)?,
        None => capped,
    };
    let shares = masked_softmax(flow, masked)?;
    let grouped = reshape(flow, shares, &[q[0], k[1], rows, k[2]])?;
    let y = apply(flow, "MatMul", &[grouped, value], &[])?;
    let y = reshape(flow, y, &[q[0], q[1], q[2], v[3]])?;
    let stage = match site.int("qk_matmul_output_mode")? {
        Some(1) => capped,
        Some(2) => masked,
        Some(3) => shares,
        _ => raw,
    };
    Ok(smallvec![like_input(flow, site, y)?, key, value, stage])
}

/// What the mask, causality and windows add to the scores, after `past` cached keys.
fn bias(flow: &mut Flow, site: &Site<'_>, dims: &[usize], past: i64) -> Result<Option<Value>> {
    let (open, closed) = (
        scalar(flow, F32, 0.0)?,
        scalar(flow, F32, f64::NEG_INFINITY)?,
    );
    let mut bias = site.optional(3);
    if let Some(mask) = &mut bias {
        if flow.element(*mask) == Bool {
            *mask = select(flow, *mask, open, closed)?;
        }
        check::same_type(flow, *mask, open)?;
        let mut margins = vec![[0; 2]; flow.dims(*mask).len()];
        if let Some((margin, &keys)) = margins.last_mut().zip(flow.dims(*mask).last()) {
            margin[1] = dims[3].saturating_sub(keys);
        }
        *mask = pad(flow, *mask, &margins, closed)?;
        if broadcast_dims(dims, &flow.dims(*mask))?[..] != *dims {
            return Err(invalid!(
                "mask {} does not fit scores {dims:?}",
                flow.ty(*mask)
            ));
        }
    }
    let window = |name| site.int(name).map(|size| size.filter(|&size| size >= 0));
    let ahead = if check::flag(site, "is_causal", false)? {
        Some(0)
    } else {
        window("right_window_size")?
    };
    let behind = window("left_window_size")?.map(|size| -size);
    for (rule, reach) in [(Rule::LessOrEqual, ahead), (Rule::GreaterOrEqual, behind)] {
        if let Some(reach) = reach {
            let visible = band(flow, dims, rule, past.saturating_add(reach))?;
            bias = Some(select(flow, visible, bias.unwrap_or(open), closed)?);
        }
    }
    Ok(bias)
}

fn rotary(flow: &mut Flow, site: &Site<'_>) -> Result<Value> {
    let x = by_head(flow, site, 0, "num_heads")?;
    let dims = flow.dims(x);
    let width = match site.int("rotary_embedding_dim")? {
        None | Some(0) => dims[3],
        Some(width) => usize::try_from(width).unwrap_or(usize::MAX),
    };
    if width > dims[3] || width % 2 != 0 {
        return Err(invalid!("cannot rotate {width} of {} features", dims[3]));
    }
    // The two members of a pair lie along `axis`.
    let (axis, pair_dims, angle_dims) = match check::flag(site, "interleaved", false)? {
        true => (4, [width / 2, 2], [width / 2, 1]),
        false => (3, [2, width / 2], [1, width / 2]),
    };
    let [cos, sin] = [1, 2].map(|index| {
        let mut table = check::float(flow, site, index)?;
        flow.exclude_if_weight(table);
        if let Some(positions) = site.optional(3) {
            table = apply(flow, "Gather", &[table, positions], &[])?;
        }
        match flow.dims(table)[..] {
            [batch, positions, half]
                if [1, dims[0]].contains(&batch) && [positions, 2 * half] == [dims[2], width] =>
            {
                reshape(
                    flow,
                    table,
                    &[[batch, 1, positions].as_slice(), &angle_dims].concat(),
                )
            }
            _ => Err(invalid!("angles {} do not fit {dims:?}", flow.ty(table))),
        }
    });
    let (cos, sin, pairs) = (cos?, sin?, slice_axis(flow, x, 3, 0..width)?);
    let pairs = reshape(flow, pairs, &[&dims[..3], &pair_dims].concat())?;
    let (a, b) = (
        slice_axis(flow, pairs, axis, 0..1)?,
        slice_axis(flow, pairs, axis, 1..2)?,
    );
    let [a_cos, b_sin, a_sin, b_cos] =
        [(a, cos), (b, sin), (a, sin), (b, cos)].map(|(x, y)| multiply(flow, x, y));
    let turned = [subtract(flow, a_cos?, b_sin?)?, add(flow, a_sin?, b_cos?)?];
    let turned = concat(flow, &turned, axis)?;
    let turned = reshape(flow, turned, &[dims[0], dims[1], dims[2], width])?;
    let rest = slice_axis(flow, x, 3, width..dims[3])?;
    let y = concat(flow, &[turned, rest], 3)?;
    like_input(flow, site, y)
}
