//! The host's own kernels. They know slices and nothing of the pool.

pub const WIDTH: usize = 32;
pub const HIDDEN: usize = 96;
pub const VOCABULARY: usize = 50;

/// Writes its result from its inputs. Tokens are floats too, so that one type serves all.
pub type Kernel = fn(&mut [f32], &[&[f32]]);

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn embed(out: &mut [f32], inputs: &[&[f32]]) {
    for (row, &token) in out.chunks_mut(WIDTH).zip(inputs[0]) {
        row.copy_from_slice(&inputs[1][token as usize * WIDTH..][..WIDTH]);
    }
}

pub fn normalize(out: &mut [f32], inputs: &[&[f32]]) {
    for (out, row) in out.chunks_mut(WIDTH).zip(inputs[0].chunks(WIDTH)) {
        let scale = (dot(row, row) / WIDTH as f32 + 1e-6).sqrt();
        out.iter_mut().zip(row).for_each(|(y, x)| *y = x / scale);
    }
}

/// Multiplies rows of `FROM` by a weight, and works from the last row back. So a longer result
/// keeps its earlier rows, which appends to a cache, and a shorter one gets only the last.
pub fn product<const FROM: usize, const TO: usize>(out: &mut [f32], inputs: &[&[f32]]) {
    for (out, row) in out.rchunks_mut(TO).zip(inputs[0].rchunks(FROM)) {
        for (y, weights) in out.iter_mut().zip(inputs[1].chunks(FROM)) {
            *y = dot(row, weights);
        }
    }
}

/// Each query's softmax over the keys up to its own. The queries are the last of the context.
pub fn attend(out: &mut [f32], inputs: &[&[f32]]) {
    let context = inputs[1].len() / WIDTH;
    let rows = out.rchunks_mut(context).zip(inputs[0].rchunks(WIDTH));
    for (from_end, (row, query)) in rows.enumerate() {
        let (seen, unseen) = row.split_at_mut(context - from_end);
        for (score, key) in seen.iter_mut().zip(inputs[1].chunks(WIDTH)) {
            *score = (dot(query, key) / (WIDTH as f32).sqrt()).exp();
        }
        let sum: f32 = seen.iter().sum();
        seen.iter_mut().for_each(|score| *score /= sum);
        unseen.fill(0.0);
    }
}

pub fn mix(out: &mut [f32], inputs: &[&[f32]]) {
    let context = inputs[1].len() / WIDTH;
    for (out, scores) in out.chunks_mut(WIDTH).zip(inputs[0].chunks(context)) {
        out.fill(0.0);
        for (score, value) in scores.iter().zip(inputs[1].chunks(WIDTH)) {
            out.iter_mut().zip(value).for_each(|(y, v)| *y += score * v);
        }
    }
}

pub fn add(out: &mut [f32], inputs: &[&[f32]]) {
    for ((y, a), b) in out.iter_mut().zip(inputs[0]).zip(inputs[1]) {
        *y = a + b;
    }
}

pub fn relu(out: &mut [f32], inputs: &[&[f32]]) {
    for (y, x) in out.iter_mut().zip(inputs[0]) {
        *y = x.max(0.0);
    }
}

pub fn likeliest(out: &mut [f32], inputs: &[&[f32]]) {
    let best = (0..VOCABULARY).max_by(|&a, &b| inputs[0][a].total_cmp(&inputs[0][b]));
    out[0] = best.unwrap_or(0) as f32;
}
