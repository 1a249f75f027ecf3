use tenpool::planners::Auto;
use tenpool::pool::{Allocation, Lifespan, Pool, Request};
use tenpool::tensor::ElementType::{self, *};
use tenpool::tensor::Initializer::{self, *};
use tenpool::tensor::{self, Element, Layout};

use crate::common::{assert_invalid, ready};

fn initial<T: Element>(request: Request, initializer: Initializer, seed: u64) -> Vec<T> {
    let mut pool = Pool::new();
    let request = request
        .initializer(initializer)
        .orders([0])
        .lifespan(Lifespan::MAX);
    let id = pool.request(request).unwrap();
    pool.finalize(&Auto, 0..=0).unwrap();
    pool.allocate_with(Allocation::new().seed(seed)).unwrap();
    pool.read(id).unwrap().to_vec()
}

fn tensor(shape: &[u64], element: ElementType) -> Request<'static> {
    Request::new("t", shape, element)
}

#[test]
fn p11_variances_and_limits_follow_the_fans() {
    let cases = [
        (tensor(&[20_000], F64), 20_000.0, 20_000.0),
        (tensor(&[50, 400], F64), 50.0, 400.0),
        (tensor(&[200, 16, 3, 2], F64), 96.0, 1200.0),
        (
            tensor(&[200, 3, 2, 16], F64).layout(Layout::Nhwc),
            96.0,
            1200.0,
        ),
    ];
    for (request, fan_in, fan_out) in cases {
        let forms: [(_, _, f64); 3] = [
            (LecunNormal, LecunUniform, 1.0 / fan_in),
            (XavierNormal, XavierUniform, 2.0 / (fan_in + fan_out)),
            (HeNormal, HeUniform, 2.0 / fan_in),
        ];
        for (normal, uniform, variance) in forms {
            for (initializer, kurtosis) in [(normal, 3.0), (uniform, 1.8)] {
                let values: Vec<f64> = initial(request.clone(), initializer, 0);
                let standard = values.iter().map(|value| value / variance.sqrt());
                let moment =
                    |n| standard.clone().map(|v| v.powi(n)).sum::<f64>() / values.len() as f64;
                assert!(moment(1).abs() < 0.03, "{initializer:?}");
                assert!((moment(2) - 1.0).abs() < 0.04, "{initializer:?}");
                assert!((moment(4) / kurtosis - 1.0).abs() < 0.1, "{initializer:?}");
                let within = standard.clone().all(|v| v.abs() <= 3f64.sqrt());
                assert_eq!(within, initializer == uniform);
            }
        }
    }
}

#[test]
fn p11_every_float_type_draws_the_same_values() {
    let draw = |element| tensor(&[4000], element);
    let exact: Vec<f64> = initial(draw(F64), HeNormal, 7);
    let single: Vec<f32> = initial(draw(F32), HeNormal, 7);
    let brain: Vec<tensor::Bf16> = initial(draw(BF16), HeNormal, 7);
    let half: Vec<tensor::F16> = initial(draw(F16), HeNormal, 7);
    for (index, &exact) in exact.iter().enumerate() {
        assert_eq!(single[index], exact as f32);
        let brain = f32::from_bits(u32::from(brain[index].0) << 16);
        assert!((f64::from(brain) - exact).abs() <= exact.abs() / 128.0);
        let bits = i32::from(half[index].0);
        let (exponent, fraction) = (bits >> 10 & 31, f64::from(bits & 1023) / 1024.0);
        let magnitude = (fraction + f64::from(exponent.min(1))) * 2f64.powi(exponent.max(1) - 15);
        let half = if bits >> 15 == 1 {
            -magnitude
        } else {
            magnitude
        };
        assert!((half - exact).abs() <= (exact.abs() / 1024.0).max(6e-8));
    }
    assert_ne!(exact, initial::<f64>(draw(F64), HeNormal, 8));
}

#[test]
fn p11_ones_suit_every_type_and_random_forms_only_floats() {
    let three = |element| tensor(&[3], element);
    assert_eq!(
        initial::<tensor::F16>(three(F16), Ones, 0),
        [tensor::F16(0x3c00); 3]
    );
    assert_eq!(
        initial::<tensor::Bf16>(three(BF16), Ones, 0),
        [tensor::Bf16(0x3f80); 3]
    );
    assert_eq!(
        initial::<tensor::Bool>(three(Bool), Ones, 0),
        [tensor::Bool(1); 3]
    );
    assert_eq!(initial::<i16>(three(I16), Ones, 0), [1; 3]);
    assert_eq!(initial::<u32>(three(U32), Ones, 0), [1; 3]);
    assert_eq!(initial::<i64>(three(I64), Ones, 0), [1; 3]);
    assert_eq!(initial::<i8>(three(QI8), Ones, 0), [1; 3]);
    assert_eq!(initial::<u8>(tensor(&[4], QU4), Ones, 0), [0x11; 2]);
    for element in [I32, U8, Bool, QI8] {
        assert_invalid(
            Pool::new().request(three(element).initializer(HeUniform)),
            "floating-point",
        );
    }
}

#[test]
fn p11_equal_requests_draw_different_values() {
    let mut pool = Pool::new();
    let request = |name| {
        Request::new(name, &[8], F32)
            .orders([0])
            .initializer(HeNormal)
    };
    let [a, b] = ["a", "b"].map(|name| pool.request(request(name)).unwrap());
    ready(&mut pool, 0..=0);
    pool.begin(0).unwrap();
    let (a, b) = (pool.read::<f32>(a).unwrap(), pool.read::<f32>(b).unwrap());
    assert!(a.iter().all(|value| !b.contains(value)));
}
