use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};
use std::thread;

use tenpool::exec::{
    ChromeTrace, CompileError, CompiledModel, Error, Execution, Observer, Operation, Optimizer,
};
use tenpool::graph::{Call, GraphError, Model, Node, Operator, OperatorError, TensorType};

use crate::support::*;

/// An execution whose one step calls `hook` and then writes 7.
fn hooked(hook: impl Fn() -> Result<(), OperatorError> + Send + Sync + 'static) -> CompiledModel {
    let step = Host::node(&["x"], &[("y", 1)], move |call| {
        hook()?;
        call.output(0)?.fill(7f32);
        Ok(())
    });
    compile(&finish(rows(1).node(step).output("y")), &options(1))
}

fn bound(compiled: &CompiledModel) -> Execution<'static> {
    let mut execution = compiled.execution();
    execution.bind_input(0, vec![0f32]).unwrap();
    bind_outputs(&mut execution);
    execution
}

#[test]
fn e7_a_started_run_excludes_other_calls_until_it_is_waited_for() {
    let gate = Arc::new(Barrier::new(2));
    let inside = gate.clone();
    let mut execution = bound(&hooked(move || {
        inside.wait();
        Ok(())
    }));
    assert!(matches!(execution.wait(), Err(Error::NotStarted)));
    execution.start().unwrap();
    assert!(matches!(execution.start(), Err(Error::Running)));
    assert!(matches!(execution.run(), Err(Error::Running)));
    assert!(matches!(
        execution.bind_input(0, vec![0f32]),
        Err(Error::Running)
    ));
    assert!(!execution.is_finished());
    gate.wait();
    execution.wait().unwrap();
    assert!(execution.is_finished());
    assert_eq!(execution.output::<f32>(0).unwrap(), [7.0]);
    assert!(matches!(execution.wait(), Err(Error::NotStarted)));
}

#[test]
fn e7_wait_returns_the_workers_error() {
    let mut execution = bound(&hooked(|| Err("out of tune".into())));
    execution.start().unwrap();
    let message = execution.wait().unwrap_err().to_string();
    assert_eq!(message, "node \"y\" (Host): out of tune");
    assert!(!execution.is_finished());

    let mut execution = bound(&hooked(|| panic!("the host's own fault")));
    execution.start().unwrap();
    assert!(matches!(execution.wait(), Err(Error::Panicked)));
    execution.bind_input(0, vec![0f32]).unwrap();
}

#[test]
fn e7_dropping_joins_the_worker() {
    let done = Arc::new(AtomicBool::new(false));
    let inside = done.clone();
    let mut execution = bound(&hooked(move || {
        thread::sleep(std::time::Duration::from_millis(20));
        inside.store(true, Ordering::SeqCst);
        Ok(())
    }));
    execution.start().unwrap();
    drop(execution);
    assert!(done.load(Ordering::SeqCst));
}

#[test]
fn e10_observers_see_each_pass_and_change_nothing() {
    let (x, labels) = (noise(2, 1), noise(2, 2));
    let [watched, alone] = [(); 2].map(|()| compile(&scaling(), &training(1, Optimizer::sgd(0.1))));
    let mut execution = watched.execution();
    let log = Log::watch(&mut execution);
    execution.bind_input(0, &x[..]).unwrap();
    execution.bind_labels(0, &labels[..]).unwrap();
    execution.train_step().unwrap();
    assert_eq!(log.take(), "[main scale y ] <main scale w ]");
    train(&alone, &x, &labels, 1);
    assert_eq!(weights(&watched), weights(&alone));
}

#[test]
fn e10_operations_have_an_index_and_a_backend_and_end_even_on_failure() {
    struct Strict(std::sync::mpsc::Sender<(bool, usize, String)>);
    impl Observer for Strict {
        fn operation_begin(&mut self, operation: &Operation<'_>) {
            self.0
                .send((true, operation.index, operation.backend.into()))
                .unwrap();
        }
        fn operation_end(&mut self, operation: &Operation<'_>) {
            self.0
                .send((false, operation.index, operation.backend.into()))
                .unwrap();
        }
    }
    let (sender, events) = std::sync::mpsc::channel();
    let mut execution = bound(&hooked(|| Err("no".into())));
    execution
        .set_observer(Some(Box::new(Strict(sender))))
        .unwrap();
    assert!(execution.run().is_err());
    let events: Vec<_> = events.try_iter().collect();
    assert_eq!(events, [(true, 0, "cpu".into()), (false, 0, "cpu".into())]);
}

#[test]
fn a_chrome_trace_is_json_with_names_kept_as_text() {
    let name = "\"</script>\n";
    let model = finish(
        rows(1)
            .node(node("Relu", &["x"], "y").named(name))
            .output("y"),
    );
    let mut execution = bound(&compile(&model, &options(1)));
    let trace = ChromeTrace::new();
    execution
        .set_observer(Some(Box::new(trace.clone())))
        .unwrap();
    execution.run().unwrap();
    let mut text = Vec::new();
    trace.write_to(&mut text).unwrap();
    let json: serde_json::Value = serde_json::from_slice(&text).unwrap();
    let events = json["traceEvents"].as_array().unwrap().iter();
    let events: Vec<_> = events
        .map(|e| [&e["ph"], &e["name"]].map(|v| v.as_str().unwrap()))
        .collect();
    assert_eq!(
        events,
        [["B", "main"], ["B", name], ["E", name], ["E", "main"]]
    );
}

#[test]
fn e11_inference_on_a_shared_model_is_concurrent() {
    // Each run waits inside its kernel for the other, so runs in turn would never end.
    let both = Barrier::new(2);
    let compiled = hooked(move || {
        both.wait();
        Ok(())
    });
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert_eq!(infer(&compiled, &[0.0]), [[7.0]]));
        }
    });
}

#[test]
fn e11_stress_13_two_threads_train_in_whole_steps() {
    let model = perceptron(&[4, 8, 2]);
    let batches = [1, 2].map(|seed| (noise(12, seed), noise(6, seed + 2)));
    let fresh = || compile(&model, &training(3, Optimizer::adam(0.05)));
    let shared = fresh();
    thread::scope(|scope| {
        for (x, labels) in &batches {
            scope.spawn(|| train(&shared, x, labels, 3));
        }
    });
    let mut serial = (0u8..64)
        .filter(|turns| turns.count_ones() == 3)
        .map(|turns| {
            let compiled = fresh();
            for step in 0..6 {
                let (x, labels) = &batches[usize::from(turns >> step & 1)];
                train(&compiled, x, labels, 1);
            }
            weights(&compiled)
        });
    assert!(serial.any(|outcome| outcome == weights(&shared)));
}

/// `x³`, or with two inputs its gradient.
struct Cube;

impl Operator for Cube {
    fn name(&self) -> &str {
        "Cube"
    }

    fn output_types(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>, OperatorError> {
        Ok(inputs[..1].to_vec())
    }

    fn scratch_bytes(&self, _: &[TensorType]) -> usize {
        100
    }

    fn run(&self, call: &mut Call<'_>) -> Result<(), OperatorError> {
        assert_eq!(call.scratch().len(), 100);
        assert!(call.input::<i32>(0).is_err() && call.output::<f32>(1).is_err());
        let (x, seed) = (call.input::<f32>(0)?, call.input::<f32>(1).ok());
        for (i, y) in call.output::<f32>(0)?.iter_mut().enumerate() {
            *y = x[i] * x[i] * seed.map_or(x[i], |seed| 3.0 * seed[i]);
        }
        Ok(())
    }

    fn gradient(&self) -> Option<Arc<dyn Operator>> {
        Some(Arc::new(Self))
    }
}

#[test]
fn a_hosts_operator_runs_and_trains() {
    let graph = rows(1)
        .weight("w", vector(&[2.0]))
        .node(node("Mul", &["x", "w"], "h"));
    let model = finish(
        graph
            .node(Node::custom(Arc::new(Cube), ["h"], ["y"]))
            .output("y"),
    );
    let compiled = compile(&model, &training(1, Optimizer::sgd(0.5)));
    assert_eq!(infer(&compiled, &[1.0]), [[8.0]]);
    assert_eq!(train(&compiled, &[1.0], &[7.0], 1), [1.0]);
    assert_eq!(weights(&compiled), [2.0 - 0.5 * 2.0 * 12.0]);
}

#[test]
fn every_unsupported_node_is_listed() {
    let graph = rows(1)
        .node(node("Wobble", &["x"], "a").named("first"))
        .node(
            node("Relu", &["a"], "b")
                .named("second")
                .attribute("slope", 1),
        )
        .node(node("Relu", &["b"], "y"));
    let refused = CompiledModel::new(&finish(graph.output("y")), &options(1));
    let Err(Error::Compile(CompileError::Unsupported(faults))) = refused else {
        panic!("{refused:?}");
    };
    let faults: Vec<_> = faults.iter().map(ToString::to_string).collect();
    let expected = [
        "node \"first\" (Wobble): operator Wobble",
        "node \"second\" (Relu): attribute \"slope\"",
    ];
    assert_eq!(faults, expected);
}

#[test]
fn nodes_may_come_in_any_order_but_must_form_a_graph() {
    let (first, second) = (node("Neg", &["x"], "a"), node("Relu", &["a"], "y"));
    let reversed = finish(rows(1).node(second.clone()).node(first.clone()).output("y"));
    assert_eq!(infer(&compile(&reversed, &options(1)), &[-3.0]), [[3.0]]);

    let cycle = rows(1)
        .node(second.clone())
        .node(node("Neg", &["y"], "a"))
        .build();
    assert!(matches!(cycle, Err(GraphError::Cycle { .. })));
    let twice = rows(1).node(first.clone()).node(first).build();
    assert!(matches!(twice, Err(GraphError::DuplicateValue { .. })));
    let open = Model::new(rows(1).node(second).build().unwrap(), []);
    assert!(matches!(open, Err(GraphError::UndefinedValue { name, .. }) if name == "a"));
}
