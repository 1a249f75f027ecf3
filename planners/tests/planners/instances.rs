//! Synthetic problems of any size, shared with the benchmarks.

use tenpool_planners::Buffer;

/// Numbers below a limit, from a linear congruential generator.
pub fn draws(seed: u64) -> impl FnMut(u64) -> u64 {
    let mut state = seed;
    move |limit| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) % limit
    }
}

/// Heavy-tailed sizes and lifetimes, as a general allocator sees.
pub fn heap(count: i64, seed: u64) -> Vec<Buffer> {
    let mut below = draws(seed);
    let buffer = |start| {
        let life = 4.0 * (1e6 / (1 + below(1_000_000)) as f64).powf(1.0 / 0.6);
        let scale = 1 << below(12);
        Buffer::new(
            start,
            start + count.min(life as i64),
            64 * (scale + below(scale)),
        )
    };
    (0..count).map(buffer).collect()
}

/// A forward pass kept for a backward pass, with temporaries: nearly every pair overlaps.
pub fn nested(count: i64, seed: u64) -> Vec<Buffer> {
    let (mut below, layers) = (draws(seed), count / 3);
    let layer = |forward| {
        let backward = 2 * layers - forward;
        [
            (forward, backward),
            (forward, forward + 1),
            (backward - 1, backward + 1),
        ]
        .map(|(lower, upper)| Buffer::new(lower, upper + below(4) as i64, 256 * (1 + below(4096))))
    };
    (0..layers).flat_map(layer).collect()
}
