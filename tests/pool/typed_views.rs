//! Views of raw bytes that have a type of their own.

use tenpool::pool::ErrorKind::*;
use tenpool::pool::{Pool, Property, Request, Size};
use tenpool::tensor::ElementType::{F32, I16, QI8, U8};

use crate::common::*;

#[test]
fn a_byte_root_has_views_and_sub_tensors_of_other_types() {
    let mut pool = Pool::new();
    pool.request(Request::new("odd", &[3], U8).orders([0]))
        .unwrap();
    let bytes = pool
        .request(Request::new("bytes", &[40], U8).orders([0]))
        .unwrap();
    let grid = pool
        .view(bytes, 8, Request::new("grid", &[2, 4], F32))
        .unwrap();
    let row = pool.view(grid, 4, floats("row", 4)).unwrap();
    let column = pool
        .sub_tensor(grid, &[0, 1], Request::new("column", &[2, 1], F32))
        .unwrap();
    let header = pool
        .view(bytes, 0, Request::new("header", &[4], I16))
        .unwrap();
    pool.make_resizable(&[]).unwrap();
    ready(&mut pool, 0..=0);
    let info = pool.info(row).unwrap();
    assert_eq!(
        (
            info.element_type(),
            info.offset(),
            info.bytes(),
            info.alignment()
        ),
        (F32, 24, 16, 4)
    );

    let ([header, values], _) = pool.lend(0, [header, grid]).unwrap();
    header.into_slice().unwrap().fill(-1i16);
    values
        .into_slice()
        .unwrap()
        .copy_from_slice(&[0f32, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    assert_eq!(pool.read::<f32>(row).unwrap(), [4.0, 5.0, 6.0, 7.0]);
    assert_eq!(
        pool.read::<u8>(bytes).unwrap()[..9],
        [255, 255, 255, 255, 255, 255, 255, 255, 0]
    );
    assert_eq!(
        failure(pool.read::<i32>(row)),
        WrongType {
            expected: F32,
            found: tenpool::tensor::ElementType::I32
        }
    );
    let elements = |pool: &Pool| {
        let loan = pool.get(column).unwrap();
        assert!(!loan.info().is_contiguous());
        loan.info()
            .indices()
            .map(|at| loan.span::<f32>().unwrap()[at])
            .collect::<Vec<_>>()
    };
    assert_eq!(elements(&pool), [1.0, 5.0]);
    pool.resize(&[Size::new(grid, &[2, 3]).at(12)]).unwrap();
    assert_eq!(elements(&pool), [2.0, 5.0]);
    assert_eq!(
        failure(pool.resize(&[Size::new(grid, &[2, 3]).at(10)])),
        Misaligned(4)
    );
}

#[test]
fn a_typed_view_must_fit_be_aligned_and_lie_in_bytes() {
    let mut pool = Pool::new();
    let bytes = pool.request(Request::new("bytes", &[16], U8)).unwrap();
    let typed = pool.request(floats("typed", 4)).unwrap();
    assert_eq!(failure(pool.view(bytes, 4, floats("long", 4))), Overrun);
    assert_eq!(
        failure(pool.view(bytes, 2, floats("odd", 1))),
        Misaligned(4)
    );
    for refused in [
        pool.view(bytes, 0, Request::new("scaled", &[4], QI8)),
        pool.view(typed, 0, Request::new("raw", &[4], U8)),
        pool.sub_tensor(bytes, &[0], floats("part", 1)),
    ] {
        assert_eq!(failure(refused), Mismatch(Property::Type));
    }
    let view = pool.view(bytes, 0, floats("view", 4)).unwrap();
    assert_eq!(pool.extend(floats("view", 4).orders([3])).unwrap(), view);
    assert_eq!(
        failure(pool.extend(Request::new("view", &[4], U8))),
        Mismatch(Property::Type)
    );
}

#[test]
fn a_placeholder_of_bytes_takes_a_slice_of_any_type() {
    let values = [1.0f32, 2.0];
    let mut pool = Pool::new();
    let bytes = pool
        .request(Request::placeholder("bytes", &[8], U8))
        .unwrap();
    pool.fill(bytes, &values[..]).unwrap();
    assert_eq!(pool.read::<f32>(bytes).unwrap(), values);
}
