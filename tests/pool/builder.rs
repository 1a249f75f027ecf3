use tenpool::planners::{Auto, Options};
use tenpool::pool::ErrorKind::*;
use tenpool::pool::{Builder, Executor, Pool, Property, Request, Result};
use tenpool::tensor::ElementType::{F32, I32, QU8};
use tenpool::tensor::{Initializer, Layout, Quantization};

use crate::common::*;

fn shaped(shape: &[u64]) -> Request<'static> {
    Request::new("", shape, F32)
}

/// Tensors `0..count`, of four floats each.
fn builder_of(executor: Executor, count: u32) -> Builder {
    let mut builder = Builder::new(executor);
    for index in 0..count {
        builder.register(index, shaped(&[4])).unwrap();
    }
    builder
}

fn build(builder: &mut Builder) -> Pool<'static> {
    builder.prepare().unwrap();
    builder.finalize(&Auto, &Options::default()).unwrap()
}

/// Notices, written as in "+0 +1 -0".
fn notify(builder: &mut Builder, notices: &str) {
    for notice in notices.split_whitespace() {
        let notify = if notice.starts_with('+') {
            Builder::first_use
        } else {
            Builder::last_use
        };
        notify(builder, notice[1..].parse().unwrap()).unwrap();
    }
}

#[test]
fn b1_tensors_are_registered_by_index_until_prepare() {
    let mut builder = builder_of(Executor::Dataflow, 1);
    builder
        .register_constant(u32::MAX, floats("bias", 2))
        .unwrap();
    builder
        .register_sub_tensor(5, 0, &[1], shaped(&[2]))
        .unwrap();
    assert_eq!(
        failure(builder.register_constant(5, shaped(&[1]))),
        Duplicate
    );
    assert_eq!(builder.id(0), None);
    builder.prepare().unwrap();
    assert!(matches!(
        failure(builder.register(6, shaped(&[1]))),
        WrongStage(_)
    ));
    assert!(matches!(failure(builder.prepare()), WrongStage(_)));
    let names: Vec<_> = builder
        .ids()
        .map(|(index, _)| builder.info(index).unwrap().name())
        .collect();
    assert_eq!(names, ["#0", "#5", "bias"]);
    assert!(builder.id(6).is_none() && builder.info(6).is_none());
}

#[test]
fn b2_outputs_begin_before_inputs_end() {
    let mut builder = builder_of(Executor::Linear, 3);
    notify(&mut builder, "+0 +1 -0 +2 -1 -2");
    let pool = build(&mut builder);
    let valid: Vec<_> = builder
        .ids()
        .map(|(_, id)| validity(&pool, id).unwrap())
        .collect();
    assert_eq!(valid, [0..=0, 0..=1, 1..=1]);
    assert_eq!(pool.planned_bytes(), 32);
}

#[test]
fn b2_model_outputs_last_and_unread_tensors_do_not() {
    let mut builder = builder_of(Executor::Linear, 6);
    let operations: [(&[u32], &[u32]); 3] = [(&[0, 0], &[1, 2, 3]), (&[1], &[4]), (&[4], &[5])];
    assert_eq!(builder.schedule(&operations, &[3, 5]).unwrap(), [0, 1, 2]);
    let pool = build(&mut builder);
    let valid: Vec<_> = builder
        .ids()
        .map(|(_, id)| validity(&pool, id).unwrap())
        .collect();
    assert_eq!(valid, [0..=0, 0..=1, 0..=0, 0..=2, 1..=2, 2..=2]);
}

#[test]
fn b3_constants_come_first_and_storage_outlives_the_builder() {
    let mut builder = builder_of(Executor::Linear, 1);
    builder
        .register_constant(1, shaped(&[100]).initializer(Initializer::Ones))
        .unwrap();
    notify(&mut builder, "+0 -0");
    assert!(matches!(
        failure(builder.allocate_constants()),
        WrongStage(_)
    ));
    builder.prepare().unwrap();
    assert_eq!(failure(builder.constant(1)), NoMemory);
    builder.allocate_constants().unwrap();
    assert!(matches!(
        failure(builder.allocate_constants()),
        WrongStage(_)
    ));
    builder.constant_mut(1).unwrap().into_slice().unwrap()[0] = 7.0f32;
    assert_eq!(failure(builder.constant(0)), NotAllocated);
    assert_eq!(
        failure(builder.request_scratch("scratch", 64, 1)),
        OutsideWindow(1)
    );
    let scratch = builder.request_scratch("scratch", 64, 0).unwrap();
    let mut pool = builder.finalize(&Auto, &Options::default()).unwrap();
    assert!(matches!(
        failure(builder.finalize(&Auto, &Options::default())),
        WrongStage(_)
    ));
    let [tensor, constant] = [0, 1].map(|index| builder.id(index).unwrap());
    drop(builder);
    assert_eq!(pool.planned_bytes(), 80);
    let (_, inputs) = pool.lend(0, [tensor, scratch]).unwrap();
    assert_eq!(inputs.read::<f32>(constant).unwrap()[..2], [7.0, 1.0]);
}

#[test]
fn b4_a_use_count_is_set_once() {
    let mut builder = builder_of(Executor::Linear, 1);
    assert_eq!(builder.use_count(0), 0);
    builder.set_use_count(0, 2).unwrap();
    builder.set_use_count(0, 2).unwrap();
    assert_invalid(builder.set_use_count(0, 3), "use count");
    assert_eq!(failure(builder.set_use_count(1, 3)), Unknown);
    assert_eq!(builder.use_count(0), 2);
}

#[test]
fn b5_only_an_unneeded_unshared_constant_is_freed() {
    let mut builder = builder_of(Executor::Dataflow, 1);
    for (index, uses) in [(1, 1), (2, 2), (3, 1)] {
        builder.register_constant(index, shaped(&[4])).unwrap();
        builder.set_use_count(index, uses).unwrap();
    }
    builder.prepare().unwrap();
    builder.allocate_constants().unwrap();
    let [freed, shared] = [1, 2].map(|index| builder.id(index).unwrap());
    builder.mark_unneeded(1).unwrap();
    builder.mark_unneeded(2).unwrap();
    assert_invalid(builder.mark_unneeded(0), "constant");
    builder.free_unneeded().unwrap();
    assert_eq!(
        builder.ids().map(|(index, _)| index).collect::<Vec<_>>(),
        [0, 2, 3]
    );
    let pool = builder.finalize(&Auto, &Options::default()).unwrap();
    assert_eq!(
        (failure(pool.get(freed)), failure(pool.find("#1"))),
        (StaleHandle, Unknown)
    );
    assert!(pool.get(shared).is_ok());
}

#[test]
fn b6_sub_tensors_nest_in_any_sequence_and_cost_nothing() {
    let mut builder = Builder::new(Executor::Parallel);
    builder
        .register_sub_tensor(0, 1, &[1, 1], shaped(&[2, 1]))
        .unwrap();
    builder
        .register_sub_tensor(1, 2, &[1, 2], shaped(&[3, 2]))
        .unwrap();
    builder.register(2, shaped(&[4, 5])).unwrap();
    let mut pool = build(&mut builder);
    assert_eq!(pool.planned_bytes(), 80);
    let [inner, root] = [0, 2].map(|index| builder.id(index).unwrap());
    assert_eq!(failure(pool.read::<f32>(inner)), NotContiguous);
    let loan = pool.get_mut(inner).unwrap();
    let (info, span) = (loan.info(), loan.into_span::<f32>().unwrap());
    assert!(info.strides().eq([5, 1]));
    info.indices().for_each(|index| span[index] = 1.0);
    let values = pool.read::<f32>(root).unwrap();
    assert!((0..20).filter(|&index| values[index] == 1.0).eq([13, 18]));
}

#[test]
fn b7_prepare_rejects_bad_sub_tensors() {
    let quantised = |shape: &[u64], scale, zero_point| {
        Request::new("", shape, QU8).quantization(Quantization::PerTensor { scale, zero_point })
    };
    let prepare = |parent, coordinates: &[u64], child: Request| -> Result<Layout> {
        let mut builder = Builder::new(Executor::Dataflow);
        builder.register(0, quantised(&[2, 4], 0.5, 1).layout(Layout::Nhwc))?;
        builder.register_constant(1, quantised(&[2, 4], 0.5, 1))?;
        builder.register_sub_tensor(2, parent, coordinates, child)?;
        builder.register_sub_tensor(3, 2, &[0, 0], quantised(&[1, 1], 0.5, 1))?;
        builder.prepare()?;
        Ok(builder.info(2).unwrap().layout())
    };
    let good = || quantised(&[1, 2], 0.5, 1).layout(Layout::Nchw);
    assert_eq!(prepare(0, &[1, 2], good()).unwrap(), Layout::Nhwc);
    assert_invalid(prepare(9, &[0, 0], good()), "not registered");
    assert_invalid(prepare(1, &[0, 0], good()), "constant");
    assert_eq!(failure(prepare(2, &[0, 0], good())), Cycle);
    assert_eq!(failure(prepare(3, &[0, 0], good())), Cycle);
    assert_eq!(failure(prepare(0, &[0, 3], good())), Overrun);
    assert_eq!(failure(prepare(0, &[u64::MAX, 0], good())), Overrun);
    assert_eq!(failure(prepare(0, &[0], good())), Mismatch(Property::Rank));
    let refused = |child| failure(prepare(0, &[0, 0], child));
    assert_eq!(refused(quantised(&[2], 0.5, 1)), Mismatch(Property::Rank));
    assert_eq!(
        refused(Request::new("", &[1, 2], I32)),
        Mismatch(Property::Type)
    );
    assert_eq!(
        refused(quantised(&[1, 2], 0.25, 1)),
        Mismatch(Property::Quantization)
    );
    assert_eq!(
        refused(quantised(&[1, 2], 0.5, 2)),
        Mismatch(Property::Quantization)
    );
}

#[test]
fn b8_a_root_lives_as_long_as_its_family() {
    let mut builder = builder_of(Executor::Linear, 2);
    builder
        .register_sub_tensor(2, 0, &[0], shaped(&[2]))
        .unwrap();
    builder
        .register_sub_tensor(3, 0, &[2], shaped(&[2]))
        .unwrap();
    notify(&mut builder, "+2 -2 +0 +3 -0 +1 -3 -1");
    let pool = build(&mut builder);
    assert_eq!(validity(&pool, builder.id(0).unwrap()), Some(0..=2));
    assert_eq!(pool.planned_bytes(), 32);
}

#[test]
fn b9_only_the_direct_parent_counts() {
    let mut builder = builder_of(Executor::Dataflow, 1);
    builder
        .register_sub_tensor(1, 0, &[0], shaped(&[2]))
        .unwrap();
    builder
        .register_sub_tensor(2, 1, &[0], shaped(&[1]))
        .unwrap();
    assert!(!builder.is_sub_tensor_of(1, 0));
    builder.prepare().unwrap();
    let answers =
        [(1, 0), (2, 1), (2, 0), (0, 1), (7, 0)].map(|(c, p)| builder.is_sub_tensor_of(c, p));
    assert_eq!(answers, [true, true, false, false, false]);
    assert_eq!(builder.info(2).unwrap().parent(), builder.id(1));
}

#[test]
fn b10_leading_unit_axes_can_be_dropped() {
    let mut builder = Builder::new(Executor::Dataflow);
    builder.register(0, shaped(&[1, 1, 3, 1])).unwrap();
    builder
        .register(1, shaped(&[1, 1, 3, 1]).keep_rank())
        .unwrap();
    builder.register(2, shaped(&[1, 1])).unwrap();
    builder.prepare().unwrap();
    let reduced = [0, 1, 2].map(|index| builder.info(index).unwrap().reduced_shape());
    assert_eq!(reduced, [&[3, 1][..], &[1, 1, 3, 1], &[1]]);
    assert_eq!(builder.info(0).unwrap().shape(), [1, 1, 3, 1]);
}

#[test]
fn b11_linear_notices_are_validated() {
    for notices in [
        "",
        "+0",
        "-0",
        "-0 +0",
        "+0 +0 -0",
        "+0 -0 -0",
        "+0 -0 +0 -0",
    ] {
        let mut builder = builder_of(Executor::Linear, 1);
        notify(&mut builder, notices);
        assert_eq!(failure(builder.prepare()), BadNotices, "{notices}");
    }
    let mut builder = builder_of(Executor::Linear, 1);
    notify(&mut builder, "+0 +1 -0");
    let error = builder.prepare().unwrap_err();
    assert_eq!((error.kind(), error.tensor()), (&Unknown, Some("#1")));
    builder.register_constant(1, shaped(&[1])).unwrap();
    builder.prepare().unwrap();
    assert!(matches!(failure(builder.last_use(0)), WrongStage(_)));
}

#[test]
fn b12_other_executors_ignore_notices_and_share_nothing() {
    for executor in [Executor::Dataflow, Executor::Parallel] {
        let mut builder = builder_of(executor, 3);
        notify(&mut builder, "+0 -0 +1 -1 -1 +9");
        let mut pool = build(&mut builder);
        let all: Vec<_> = builder.ids().map(|(_, id)| id).collect();
        assert_eq!(pool.lend_many(0, &all).unwrap().0.len(), 3);
        assert_eq!(pool.planned_bytes(), 48);
    }
}

#[test]
fn stress6_a_long_chain_of_sub_tensors() {
    const LINKS: u32 = 100_000;
    let mut builder = Builder::new(Executor::Dataflow);
    for index in 0..LINKS {
        builder
            .register_sub_tensor(index, index + 1, &[1], shaped(&[u64::from(index) + 1]))
            .unwrap();
    }
    builder
        .register(LINKS, shaped(&[u64::from(LINKS) + 1]))
        .unwrap();
    let pool = build(&mut builder);
    assert_eq!(
        pool.info(builder.id(0).unwrap()).unwrap().offset(),
        u64::from(LINKS)
    );
}

#[test]
fn stress10_a_sub_tensor_uses_its_parents_strides() {
    let mut pool = Pool::new();
    let parent = pool.request(Request::new("parent", &[2, 4], F32)).unwrap();
    let child = pool
        .sub_tensor(parent, &[0, 2], Request::new("child", &[2, 2], F32))
        .unwrap();
    let info = pool.info(child).unwrap();
    assert!(
        info.indices()
            .map(|index| info.offset() as usize + index)
            .eq([2, 3, 6, 7])
    );
    assert_eq!(
        failure(pool.view(child, 0, floats("view", 1))),
        NotContiguous
    );
}
