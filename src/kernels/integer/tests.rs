use std::sync::OnceLock;

use proptest::prelude::*;

use super::*;
use crate::arena::Store;
use crate::kernels::quantize::Numbers;
use crate::kernels::stored::Stored;
use crate::kernels::testing::{noise, poison, seeded};
use crate::kernels::threads::{Target, Team};
use crate::kernels::vector::Isa;
use crate::kernels::vector::dot::Integers;
use crate::kernels::walk::Walk;
use crate::tensor::ElementType;

/// Bytes from `-reach` to `reach`, in memory that is aligned as a tensor's is.
fn bytes(len: usize, reach: f32, seed: u64) -> Vec<u8> {
    noise(len, seed)
        .iter()
        .map(|x| (x * reach * 1.2).clamp(-reach, reach) as i8 as u8)
        .collect()
}

/// Calls `check` for every instruction set, alone from memory and on three threads from a file.
fn everywhere(contents: &[u8], check: impl Fn(Target, Integers, Stored<'_>, bool)) {
    let (file, failure, team) = (
        tempfile::tempfile().unwrap(),
        OnceLock::new(),
        Team::new(3).unwrap(),
    );
    file.write(0, contents).unwrap();
    for isa in Isa::available() {
        for integers in Integers::available(isa).take(2) {
            check(
                Target { isa, threads: 1 },
                integers,
                Stored::Memory(contents),
                false,
            );
            let outside = Stored::Outside {
                store: &file,
                start: 0,
                failure: &failure,
            };
            team.install(|| check(Target { isa, threads: 3 }, integers, outside, true));
        }
    }
    assert!(failure.get().is_none());
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn byte_products_are_exact(
        (rows, depth, columns) in (1..15usize, 1..50usize, 1..110usize),
        signed: [bool; 2],
        reach in prop::sample::select(&[64.0f32, 128.0][..]),
    ) {
        let (left, right) = (bytes(rows * depth, 128.0, 1), bytes(depth * columns, reach, 2));
        let zeros = [bytes(rows, 128.0, 3), bytes(columns, 128.0, 4)];
        let number = |side: usize, byte: u8| if signed[side] { i32::from(byte as i8) } else { byte.into() };
        let expected = Vec::from_iter((0..rows * columns).map(|at| {
            let (row, column) = (at / columns, at % columns);
            let term = |k| (number(0, left[row * depth + k]) - number(0, zeros[0][row])) * (number(1, right[k * columns + column]) - number(1, zeros[1][column]));
            (0..depth).map(term).sum::<i32>()
        }));
        everywhere(&right, |target, integers, right, fetches| {
            let product = ByteProduct::new(target, integers, [1, 1], [rows, depth, columns], fetches);
            let (matrices, mut result) = (Walk::stretched(&[], [&[], &[]]), poison(rows * columns));
            let operands = ByteOperands { left: &left, right, signed, zeros: [&zeros[0], &zeros[1]], matrices, scales: None, bias: None };
            product.run(&operands, &mut result, &mut poison(product.scratch_len()));
            assert_eq!(bytemuck::cast_slice::<_, i32>(&result), expected, "{integers:?}");
        });
    }

    #[test]
    fn nibble_products_are_those_of_the_rounded_rows(
        rows in prop_oneof![1..5usize, 5..56usize],
        (depth, columns) in (1..170usize, 1..36usize),
        block in prop::sample::select(&[32usize, 32, 64, 128][..]),
        has_zeros: bool,
    ) {
        let (blocks, left) = (depth.div_ceil(block), noise(rows * depth, 1));
        let (nibbles, scales) = (bytes(columns * blocks * block / 2, 128.0, 2), noise(columns * blocks, 3));
        let (pitch, zeros) = (blocks.next_multiple_of(2), bytes(columns * blocks.div_ceil(2), 128.0, 4));
        let nibble = |bytes: &[u8], at: usize| f64::from(bytes[at / 2] >> (at % 2 * 4) & 15);
        let rounded = left.chunks(depth).flat_map(|row| row.chunks(block)).flat_map(|block| {
            let largest = block.iter().fold(0f32, |most, x| most.max(x.abs()));
            block.iter().map(move |x| f64::from((x * (127.0 / largest)).round_ties_even() * largest / 127.0))
        });
        let rounded = Vec::from_iter(rounded);
        let expected = Vec::from_iter((0..rows * columns).map(|at| {
            let (row, column) = (at / columns, at % columns);
            let zero = |k: usize| if has_zeros { nibble(&zeros, column * pitch + k / block) } else { 8.0 };
            let weight = |k| (nibble(&nibbles, column * blocks * block + k) - zero(k)) * f64::from(scales[column * blocks + k / block]);
            (0..depth).map(|k| rounded[row * depth + k] * weight(k)).sum::<f64>()
        }));
        everywhere(&nibbles, |target, integers, nibbles, fetches| {
            let (product, mut result) = (NibbleProduct::new(target, integers, [rows, depth, columns], block, fetches), poison(rows * columns));
            let zeros = has_zeros.then_some((Numbers { element: ElementType::QU4, bytes: &zeros }, pitch));
            let weights = NibbleWeights { nibbles, scales: Stored::Memory(bytemuck::cast_slice(&scales)), zeros };
            product.run(&left, &weights, &mut result, &mut poison(product.scratch_len()));
            for (&ours, expected) in result.iter().zip(&expected) {
                assert!((f64::from(ours) - expected).abs() < 1e-3, "{integers:?}: {ours}, not {expected}");
            }
        });
    }
}
