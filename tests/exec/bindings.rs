use tenpool::exec::{Binding, CompileError, CompiledModel, Error, Optimizer, Options, Slot};
use tenpool::graph::{Constant, Dim, GraphBuilder};
use tenpool::tensor::ElementType::F32;
use tenpool::tensor::Layout;

use crate::support::*;

#[test]
fn e1_bindings_persist_and_may_be_longer() {
    let compiled = compile(&scaling(), &options(1));
    let mut y = [9.0f32; 3];
    let mut execution = compiled.execution();
    execution.bind_input(0, vec![1.0f32, 1.0, 7.0]).unwrap();
    execution.bind_output(0, &mut y[..]).unwrap();
    execution.run().unwrap();
    assert_eq!(execution.output::<f32>(0).unwrap(), [2.0, 3.0]);
    execution.bytes_mut(Slot::Input(0)).unwrap()[..4].copy_from_slice(&5f32.to_ne_bytes());
    execution.run().unwrap();
    assert_eq!(y, [10.0, 3.0, 9.0]);
}

#[test]
fn e1_a_bad_index_or_short_buffer_fails_and_changes_nothing() {
    let mut execution = compile(&scaling(), &options(1)).execution();
    execution.bind_input(0, vec![1.0f32, 1.0]).unwrap();
    bind_outputs(&mut execution);
    assert!(matches!(
        execution.bind_input(1, vec![0f32; 2]),
        Err(Error::NoSuchSlot(Slot::Input(1)))
    ));
    assert!(matches!(
        execution.bind_output(1, vec![0f32; 2]),
        Err(Error::NoSuchSlot(_))
    ));
    assert!(matches!(
        execution.bind_input(0, vec![0f32]),
        Err(Error::TooShort {
            needed: 8,
            actual: 4,
            ..
        })
    ));
    assert!(matches!(
        execution.bind_output(0, vec![0f32]),
        Err(Error::TooShort { .. })
    ));
    assert!(matches!(
        execution.bind_output(0, &[0f32; 2][..]),
        Err(Error::ReadOnly(_))
    ));
    let too_short = Binding::from(vec![0f32; 2]).shape(&[2, 2]);
    assert!(matches!(
        execution.bind_input(0, too_short),
        Err(Error::TooShort { needed: 16, .. })
    ));
    execution.run().unwrap();
    assert_eq!(execution.output::<f32>(0).unwrap(), [2.0, 3.0]);
}

#[test]
fn e2_a_binding_overrides_type_and_shape() {
    let mut execution = compile(&scaling(), &options(1)).execution();
    execution
        .bind_input(0, Binding::from(vec![1u8, 2, 3, 4]).shape(&[2, 2]))
        .unwrap();
    assert_eq!(execution.input_type(0).unwrap().bytes(), 4);
    execution.bind_output(0, vec![0f64; 4]).unwrap();
    execution.run().unwrap();
    assert_eq!(execution.output::<f64>(0).unwrap(), [2.0, 6.0, 6.0, 12.0]);
    assert!(matches!(
        execution.output::<f32>(0),
        Err(Error::Conversion { .. })
    ));
    assert!(matches!(
        execution.bind_output(0, vec![0i32; 4]),
        Err(Error::Conversion { .. })
    ));
    let flags = vec![tenpool::tensor::Bool(1); 4];
    assert!(matches!(
        execution.bind_input(0, flags),
        Err(Error::Conversion { .. })
    ));
}

#[test]
fn e3_layouts_change_at_the_boundary() {
    let graph = GraphBuilder::new("main")
        .input("x", F32, [1, 2, 1, 3])
        .weight("w", Constant::new(&[2, 1, 1], &[1.0f32, 10.0]).unwrap())
        .node(node("Mul", &["x", "w"], "y"));
    let mut execution = compile(&finish(graph.output("y")), &Options::default()).execution();
    assert!(matches!(
        execution.set_layout(Slot::Input(0), Layout::Nhwc),
        Err(Error::Unbound(_))
    ));
    execution
        .bind_input(0, vec![1f32, 2., 3., 4., 5., 6.])
        .unwrap();
    bind_outputs(&mut execution);
    for (slot, layout, expected) in [
        (Slot::Input(0), Layout::Nchw, [1., 2., 3., 40., 50., 60.]),
        (Slot::Input(0), Layout::Nhwc, [1., 3., 5., 20., 40., 60.]),
        (Slot::Output(0), Layout::Nhwc, [1., 20., 3., 40., 5., 60.]),
        (Slot::Input(0), Layout::Nchw, [1., 40., 2., 50., 3., 60.]),
    ] {
        execution.set_layout(slot, layout).unwrap();
        execution.run().unwrap();
        assert_eq!(execution.output::<f32>(0).unwrap(), expected);
    }

    let flat = Binding::from(vec![0f32; 2]).layout(Layout::Nhwc);
    let refused = compile(&scaling(), &options(1))
        .execution()
        .bind_input(0, flat);
    assert!(matches!(refused, Err(Error::Shape { .. })));
}

#[test]
fn e4_a_shape_change_is_immediate_and_private() {
    let compiled = compile(&scaling(), &options(1));
    let (mut changed, other) = (compiled.execution(), compiled.execution());
    changed.set_input_shape(0, &[5, 2]).unwrap();
    changed.set_input_shape(0, &[2, 2]).unwrap();
    assert!(matches!(
        changed.set_input_shape(0, &[2, 3]),
        Err(Error::Shape { .. })
    ));
    assert!(matches!(
        changed.set_input_shape(0, &[usize::MAX, 2]),
        Err(Error::Shape { .. })
    ));
    assert_eq!(changed.input_type(0).unwrap().bytes(), 16);
    assert_eq!(other.input_type(0).unwrap().dims(), [1, 2]);
    assert!(matches!(
        changed.bind_input(0, vec![1f32; 2]),
        Err(Error::TooShort { .. })
    ));
    changed.bind_input(0, vec![1f32; 4]).unwrap();
    changed.bind_output(0, vec![0f32; 4]).unwrap();
    changed.run().unwrap();
    assert_eq!(changed.output::<f32>(0).unwrap(), [2.0, 3.0, 2.0, 3.0]);
}

#[test]
fn e4_training_honours_a_shape_change() {
    let (x, labels) = (noise(6, 1), noise(6, 2));
    let direct = compile(&scaling(), &training(3, Optimizer::adam(0.1)));
    train(&direct, &x, &labels, 1);
    let changed = compile(&scaling(), &training(1, Optimizer::adam(0.1)));
    let mut execution = changed.execution();
    execution.set_input_shape(0, &[3, 2]).unwrap();
    execution.bind_input(0, x).unwrap();
    execution.bind_labels(0, labels).unwrap();
    execution.train_step().unwrap();
    assert_eq!(weights(&changed), weights(&direct));
}

#[test]
fn e4_more_shapes_than_the_cache_holds_all_run() {
    let mut execution = compile(&scaling(), &options(1)).execution();
    execution.bind_output(0, vec![0f32; 40]).unwrap();
    for batch in (0..20).chain((0..20).rev()) {
        execution
            .bind_input(0, Binding::from(vec![1f32; 40]).shape(&[batch, 2]))
            .unwrap();
        execution.run().unwrap();
        assert_eq!(
            execution.output::<f32>(0).unwrap(),
            [2.0, 3.0].repeat(batch)
        );
    }
}

#[test]
fn e5_inputs_and_outputs_must_be_bound() {
    let compiled = compile(&scaling(), &training(1, Optimizer::sgd(0.1)));
    let mut execution = compiled.execution();
    assert!(matches!(
        execution.run(),
        Err(Error::Unbound(Slot::Input(0)))
    ));
    execution.bind_input(0, vec![1f32; 2]).unwrap();
    assert!(matches!(
        execution.run(),
        Err(Error::Unbound(Slot::Output(0)))
    ));
    assert!(matches!(
        execution.train_step(),
        Err(Error::Unbound(Slot::Labels(0)))
    ));
    execution.bind_labels(0, vec![1f32; 2]).unwrap();
    execution.train_step().unwrap();
    assert_eq!(compiled.step(), 1);
}

#[test]
fn e5_stress_11_an_enlarged_input_leaves_outputs_untouched() {
    let mut y = [9.0f32; 2];
    let mut execution = compile(&scaling(), &options(1)).execution();
    execution.bind_input(0, vec![1f32; 2]).unwrap();
    execution.bind_output(0, &mut y[..]).unwrap();
    execution.set_input_shape(0, &[2, 2]).unwrap();
    assert!(matches!(
        execution.run(),
        Err(Error::TooShort {
            slot: Slot::Input(0),
            ..
        })
    ));
    execution.bind_input(0, vec![1f32; 4]).unwrap();
    assert!(matches!(
        execution.run(),
        Err(Error::TooShort {
            slot: Slot::Output(0),
            ..
        })
    ));
    assert_eq!(y, [9.0; 2]);
}

#[test]
fn e6_output_shapes_and_finished_follow_successful_runs() {
    let mut execution = compile(&scaling(), &options(1)).execution();
    assert!(!execution.is_finished());
    execution
        .bind_input(0, Binding::from(vec![1f32; 6]).shape(&[3, 2]))
        .unwrap();
    execution.bind_output(0, vec![0f32; 6]).unwrap();
    assert_eq!(execution.output_type(0).unwrap().dims(), [1, 2]);
    execution.run().unwrap();
    assert!(execution.is_finished());
    execution.set_input_shape(0, &[4, 2]).unwrap();
    assert!(execution.run().is_err());
    assert!(!execution.is_finished());
    assert_eq!(execution.output_type(0).unwrap().dims(), [3, 2]);
}

#[test]
fn dimensions_of_one_name_must_agree() {
    let graph = rows(2).input("z", F32, [Dim::symbol("batch"), 2.into()]);
    let model = finish(graph.node(node("Add", &["x", "z"], "y")).output("y"));
    let mut execution = compile(&model, &options(1)).execution();
    execution.set_input_shape(0, &[3, 2]).unwrap();
    assert!(matches!(
        execution.prepare(),
        Err(Error::Shape {
            slot: Slot::Input(1),
            ..
        })
    ));

    let mut misspelt = options(1);
    misspelt.dims.insert("bacth".into(), 2);
    let refused = CompiledModel::new(&model, &misspelt);
    assert!(matches!(
        refused,
        Err(Error::Compile(CompileError::Options(_)))
    ));
}
