use std::ops::RangeInclusive;

use tenpool::planners::{Auto, Options, Plan, PlanError, Planner, Problem};
use tenpool::pool::{ErrorKind, Order, Placement, Pool, Request, Result, TensorId};
use tenpool::tensor::ElementType;

pub fn floats(name: &str, length: u64) -> Request<'_> {
    Request::new(name, &[length], ElementType::F32)
}

#[track_caller]
pub fn failure<T>(result: Result<T>) -> ErrorKind {
    result.err().expect("the call should fail").kind().clone()
}

#[track_caller]
pub fn assert_invalid<T>(result: Result<T>, word: &str) {
    let kind = failure(result);
    assert!(
        matches!(kind, ErrorKind::Invalid(why) if why.contains(word)),
        "{kind:?}"
    );
}

pub fn ready(pool: &mut Pool, window: RangeInclusive<Order>) {
    pool.finalize(&Auto, window).unwrap();
    pool.allocate().unwrap();
}

pub fn placement(pool: &Pool, tensor: TensorId) -> Option<Placement> {
    pool.placements(tensor).unwrap().next()
}

pub fn validity(pool: &Pool, tensor: TensorId) -> Option<RangeInclusive<Order>> {
    placement(pool, tensor).map(|placement| placement.orders)
}

/// Fills a tensor with one value at an order.
#[track_caller]
pub fn put(pool: &mut Pool, order: Order, tensor: TensorId, value: f32) {
    let ([loan], _) = pool.lend(order, [tensor]).unwrap();
    loan.into_slice().unwrap().fill(value);
}

/// The one value that fills a tensor at an order.
#[track_caller]
pub fn value(pool: &mut Pool, order: Order, tensor: TensorId) -> f32 {
    let ([], reader) = pool.lend(order, []).unwrap();
    let values = reader.read::<f32>(tensor).unwrap();
    assert!(
        values.iter().all(|v| v.to_bits() == values[0].to_bits()),
        "{values:?}"
    );
    values[0]
}

/// A planner that answers with these offsets, right or wrong.
pub struct Fixed(pub Vec<u64>);

impl Planner for Fixed {
    fn name(&self) -> &str {
        "fixed"
    }

    fn plan(&self, _: &Problem, _: &Options) -> Result<Plan, PlanError> {
        Ok(Plan::new(self.0.clone()))
    }
}
