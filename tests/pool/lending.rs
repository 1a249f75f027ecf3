use std::thread;

use tenpool::pool::ErrorKind::*;
use tenpool::pool::{Lifespan, Pool, Reader, Request};
use tenpool::tensor::ElementType::*;
use tenpool::tensor::Quantization;

use crate::common::*;

#[test]
fn several_outputs_and_inputs_are_lent_at_once() {
    let mut pool = Pool::new();
    let [x, y, z] = ["x", "y", "z"].map(|name| pool.request(floats(name, 1).orders([0])).unwrap());
    ready(&mut pool, 0..=0);
    put(&mut pool, 0, x, 3.0);
    let ([square, double], inputs) = pool.lend(0, [z, y]).unwrap();
    let (left, right) = (
        inputs.read::<f32>(x).unwrap(),
        inputs.read::<f32>(x).unwrap(),
    );
    square.into_slice().unwrap()[0] = left[0] * right[0];
    double.into_slice().unwrap()[0] = left[0] + right[0];
    assert_eq!((value(&mut pool, 0, y), value(&mut pool, 0, z)), (6.0, 9.0));
}

#[test]
fn a_write_excludes_every_other_loan_of_its_bytes() {
    let mut pool = Pool::new();
    let root = pool.request(floats("root", 6).orders([0, 1])).unwrap();
    let [left, middle, right] = [("left", 0), ("middle", 2), ("right", 3)]
        .map(|(name, offset)| pool.view(root, offset, floats(name, 3)).unwrap());
    let nothing = pool.view(root, 1, floats("nothing", 0)).unwrap();
    ready(&mut pool, 0..=1);
    pool.begin(0).unwrap();
    for order in [0, 1] {
        for pair in [[left, left], [middle, left], [root, right]] {
            assert_eq!(failure(pool.lend(order, pair)), Overlap);
        }
    }
    assert_eq!(pool.current_order(), Some(0));
    pool.lend(0, [right, nothing, left]).unwrap();
    let (_, reader) = pool.lend(0, [left]).unwrap();
    assert!(reader.get(right).is_ok() && reader.get(nothing).is_ok());
    for overlapping in [left, middle, root] {
        assert_eq!(failure(reader.get(overlapping)), Overlap);
    }
}

#[test]
fn a_tensor_is_lent_only_while_it_is_valid() {
    let mut pool = Pool::new();
    let a = pool.request(floats("a", 1).orders([1, 3])).unwrap();
    let unused = pool.request(floats("unused", 1)).unwrap();
    assert_eq!(failure(pool.lend(1, [a])), NotAllocated);
    ready(&mut pool, 0..=4);
    assert_eq!(failure(pool.get(a)), NotValid(None));
    put(&mut pool, 2, a, 1.0);
    assert_eq!(failure(pool.lend(4, [a])), NotValid(Some(4)));
    assert_eq!(failure(pool.lend(0, [a])), NotValid(Some(0)));
    assert_eq!(failure(pool.lend(5, [])), OutsideWindow(5));
    assert_eq!(failure(pool.lend(3, [unused])), NoMemory);
    assert_invalid(pool.end(3), "current");
    assert_eq!(pool.read::<f32>(a).unwrap(), [1.0]);
    pool.begin(4).unwrap();
    assert_eq!(
        pool.get(a).unwrap_err().to_string(),
        "tensor \"a\": not valid at order 4"
    );
}

#[test]
fn every_type_is_sized_and_lent() {
    let sizes = [
        (&[QI4, QU4][..], 3),
        (&[I8, U8, Bool, QI8, QU8], 5),
        (&[F16, BF16, I16, U16], 10),
        (&[F32, I32, U32], 20),
        (&[F64, I64, U64], 40),
    ];
    let scale = Quantization::PerTensor {
        scale: 0.5,
        zero_point: 3,
    };
    for (types, bytes) in sizes {
        for &element in types {
            let mut pool = Pool::new();
            let request = Request::new("t", &[5], element).orders([0]);
            let request = if element.is_quantized() {
                request.quantization(scale)
            } else {
                request
            };
            let id = pool.request(request).unwrap();
            ready(&mut pool, 0..=0);
            let ([loan], _) = pool.lend(0, [id]).unwrap();
            assert_eq!(
                loan.info().quantization(),
                element.is_quantized().then_some(scale)
            );
            assert_eq!(loan.into_bytes().len(), bytes, "{element}");
            assert_eq!(pool.read::<i16>(id).is_ok(), element == I16);
        }
    }
}

#[test]
fn scales_per_channel_follow_the_elements() {
    let mut pool = Pool::new();
    let q = pool
        .request(Request::new("q", &[3, 2], QI8).orders([0]))
        .unwrap();
    ready(&mut pool, 0..=0);
    assert_eq!(pool.planned_bytes(), 16);
    let ([loan], _) = pool.lend(0, [q]).unwrap();
    let (elements, scales) = loan.into_quantized::<i8>().unwrap();
    elements.fill(-2);
    scales.copy_from_slice(&[0.5, 0.25]);
    assert_eq!(pool.read::<i8>(q).unwrap(), [-2; 6]);
    assert_eq!(pool.get(q).unwrap().scales().unwrap(), [0.5, 0.25]);
    assert_eq!(
        failure(pool.read::<u8>(q)),
        WrongType {
            expected: QI8,
            found: U8
        }
    );
}

#[test]
fn raw_bytes_lend_as_any_type_that_fits() {
    let mut pool = Pool::new();
    let raw = pool
        .request(Request::new("raw", &[8], U8).alignment(64).orders([0]))
        .unwrap();
    let shifted = pool
        .view(raw, 1, Request::new("shifted", &[4], U8))
        .unwrap();
    let ragged = pool.view(raw, 0, Request::new("ragged", &[6], U8)).unwrap();
    ready(&mut pool, 0..=0);
    put(&mut pool, 0, raw, 1.0);
    assert_eq!(pool.read::<u32>(raw).unwrap(), [1f32.to_bits(); 2]);
    assert_eq!(failure(pool.read::<f32>(shifted)), Misaligned(4));
    assert_invalid(pool.write::<f32>(ragged), "whole number");
}

#[test]
fn threads_share_a_pool_and_a_reader() {
    fn shareable<T: Send + Sync>() {}
    shareable::<Reader>();
    shareable::<tenpool::pool::Error>();
    let mut pool = Pool::new();
    let weight = pool
        .request(floats("weight", 4).orders([0]).lifespan(Lifespan::MAX))
        .unwrap();
    ready(&mut pool, 0..=0);
    pool.write(weight).unwrap().fill(2.0f32);
    let pool = std::sync::Arc::new(pool);
    let readers = [pool.clone(), pool]
        .map(|pool| thread::spawn(move || pool.read::<f32>(weight).unwrap().iter().sum::<f32>()));
    assert_eq!(readers.map(|reader| reader.join().unwrap()), [8.0; 2]);
}
