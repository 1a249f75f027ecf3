//! Passing along one axis in order: running sums, and the positions of extremes.

use std::ops::Add;

use super::sweep::Input;
use super::threads::Target;
use super::walk::Around;

/// The position of each line's largest or smallest element: of equal ones the `last`, or else the
/// first. As in NumPy, NaN beats every number.
pub(crate) fn extremes<T: PartialOrd + Copy>(
    target: Target,
    around: Around,
    [largest, last]: [bool; 2],
    get: impl Fn(usize) -> T + Sync,
    output: &mut [i64],
) {
    let is_nan = |x: T| x.partial_cmp(&x).is_none();
    let beats = |a: T, b: T| (if largest { a > b } else { a < b }) || (is_nan(a) && !is_nan(b));
    let replaces = |x, best| {
        if last {
            !beats(best, x)
        } else {
            beats(x, best)
        }
    };
    target.each_row(output, 1, around.length, &|lane, output| {
        let start = around.index(lane, 0);
        let mut best = (0, get(start));
        for (at, x) in (1..around.length).map(|at| (at, get(start + at * around.inner))) {
            if replaces(x, best.1) {
                best = (at, x);
            }
        }
        output[0] = best.0 as i64;
    });
}

pub(crate) fn running_sums<T: Copy + Default + Send + Sync + Add<Output = T>>(
    target: Target,
    Around { length, inner, .. }: Around,
    [exclusive, reverse]: [bool; 2],
    input: Input<'_, T>,
    output: &mut [T],
) {
    target.each_row(output, length * inner, 2, &|group, output| {
        input.load(output, group * length * inner);
        for lane in 0..inner {
            let mut sum = T::default();
            for at in 0..length {
                let at = if reverse { length - 1 - at } else { at };
                let (before, element) = (sum, &mut output[at * inner + lane]);
                sum = sum + *element;
                *element = if exclusive { before } else { sum };
            }
        }
    });
}
