use std::sync::{Arc, Mutex};

use tenpool::exec::{
    Binding, CompiledModel, Execution, Loss, Observer, Operation, Optimizer, Options, Pass,
    Training,
};
use tenpool::graph::{
    Call, Constant, Dim, GraphBuilder, Model, Node, Operator, OperatorError, TensorType,
};
use tenpool::tensor::ElementType::F32;

/// Repeatable values in (-1, 1).
pub fn noise(count: usize, seed: u64) -> Vec<f32> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let next = |_| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    (0..count).map(next).collect()
}

pub fn weight(dims: &[usize], seed: u64) -> Constant {
    let scale = (dims[0] as f32).sqrt().recip();
    let values: Vec<_> = noise(dims.iter().product(), seed)
        .iter()
        .map(|x| x * scale)
        .collect();
    Constant::new(dims, &values).unwrap()
}

pub fn vector(values: &[f32]) -> Constant {
    Constant::new(&[values.len()], values).unwrap()
}

/// A graph with the input `x` of `width` values a sample.
pub fn rows(width: usize) -> GraphBuilder {
    GraphBuilder::new("main").input("x", F32, [Dim::symbol("batch"), width.into()])
}

pub fn node(operator: &str, inputs: &[&str], output: &str) -> Node {
    Node::new(operator, inputs.iter().copied(), [output])
}

pub fn finish(graph: GraphBuilder) -> Model {
    Model::new(graph.build().unwrap(), []).unwrap()
}

/// `y = x * w` over two values a sample, with `w` at 2 and 3.
pub fn scaling() -> Model {
    let graph = rows(2).weight("w", vector(&[2.0, 3.0]));
    finish(
        graph
            .node(node("Mul", &["x", "w"], "y").named("scale"))
            .output("y"),
    )
}

/// Dense layers `w0`, `w1`, ... with a sigmoid after each but the last.
pub fn perceptron(widths: &[usize]) -> Model {
    let (mut graph, mut last) = (rows(widths[0]), "x".to_owned());
    for (layer, dims) in widths.windows(2).enumerate() {
        let [w, z, a] = ["w", "z", "a"].map(|name| format!("{name}{layer}"));
        graph = graph
            .weight(&w, weight(dims, layer as u64))
            .node(node("MatMul", &[&last, &w], &z));
        last = z;
        if layer + 2 < widths.len() {
            graph = graph.node(node("Sigmoid", &[&last], &a));
            last = a;
        }
    }
    finish(graph.output(last))
}

pub fn options(batch: usize) -> Options {
    let mut options = Options::default();
    options.dims.insert("batch".into(), batch);
    (options.poison, options.threads) = (true, Some(2));
    options
}

pub fn training(batch: usize, optimizer: Optimizer) -> Options {
    let mut options = options(batch);
    options.training = Some(Training::new(Loss::SquaredError, optimizer));
    options
}

pub fn compile(model: &Model, options: &Options) -> CompiledModel {
    CompiledModel::new(model, options).unwrap_or_else(|error| panic!("{error}"))
}

pub fn bind_outputs(execution: &mut Execution<'_>) {
    for index in 0.. {
        let Ok(ty) = execution.output_type(index) else {
            return;
        };
        execution
            .bind_output(index, Binding::zeroed(ty).unwrap())
            .unwrap();
    }
}

/// Every output for the input `x`.
pub fn infer(compiled: &CompiledModel, x: &[f32]) -> Vec<Vec<f32>> {
    let mut execution = compiled.execution();
    execution.bind_input(0, x).unwrap();
    bind_outputs(&mut execution);
    execution.run().unwrap();
    let outputs = 0..compiled.model().outputs().len();
    outputs
        .map(|index| execution.output(index).unwrap().to_vec())
        .collect()
}

/// The loss of each of `steps` steps on the same data.
pub fn train(compiled: &CompiledModel, x: &[f32], labels: &[f32], steps: usize) -> Vec<f32> {
    let mut execution = compiled.execution();
    execution.bind_input(0, x).unwrap();
    execution.bind_labels(0, labels).unwrap();
    let step = |_| {
        execution.train_step().unwrap();
        execution.loss(0).unwrap()
    };
    (0..steps).map(step).collect()
}

/// All the weights, end to end.
pub fn weights(compiled: &CompiledModel) -> Vec<f32> {
    let indices = 0..compiled.model().weights().len();
    let values = indices.filter_map(|index| compiled.weight(index).unwrap().to_vec::<f32>().ok());
    values.flatten().collect()
}

pub fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32]) {
    let close = |(a, e): (&f32, &f32)| (a - e).abs() <= 1e-5 + 1e-4 * e.abs();
    assert!(
        actual.len() == expected.len() && actual.iter().zip(expected).all(close),
        "{actual:?} is not {expected:?}"
    );
}

/// Writes `[name` and `]` for subgraphs (`<name` in the backward pass) and each operation's node.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn watch(execution: &mut Execution<'_>) -> Self {
        let log = Self::default();
        execution.set_observer(Some(Box::new(log.clone()))).unwrap();
        log
    }

    /// The events so far, with repeats of one node merged.
    pub fn take(&self) -> String {
        let mut events = std::mem::take(&mut *self.0.lock().unwrap());
        events.dedup_by(|a, b| a == b && a != "]");
        events.join(" ")
    }
}

impl Observer for Log {
    fn subgraph_begin(&mut self, name: &str, pass: Pass) {
        let bracket = if pass == Pass::Forward { '[' } else { '<' };
        self.0.lock().unwrap().push(format!("{bracket}{name}"));
    }

    fn subgraph_end(&mut self, _: &str, _: Pass) {
        self.0.lock().unwrap().push("]".into());
    }

    fn operation_begin(&mut self, operation: &Operation<'_>) {
        self.0.lock().unwrap().push(operation.node.into());
    }
}

type Kernel = dyn Fn(&mut Call<'_>) -> Result<(), OperatorError> + Send + Sync;

/// A host's operator with one-dimensional outputs of fixed lengths.
pub struct Host {
    pub lengths: Vec<usize>,
    pub kernel: Box<Kernel>,
}

impl Host {
    pub fn node(
        inputs: &[&str],
        outputs: &[(&str, usize)],
        kernel: impl Fn(&mut Call<'_>) -> Result<(), OperatorError> + Send + Sync + 'static,
    ) -> Node {
        let host = Self {
            lengths: outputs.iter().map(|&(_, length)| length).collect(),
            kernel: Box::new(kernel),
        };
        Node::custom(
            Arc::new(host),
            inputs.iter().copied(),
            outputs.iter().map(|&(name, _)| name),
        )
    }

    /// Fills output `i` with the first value of input 0, plus `i + 1`.
    pub fn counting(inputs: &[&str], outputs: &[(&str, usize)]) -> Node {
        let count = outputs.len();
        Self::node(inputs, outputs, move |call| {
            for index in 0..count {
                call.output(index)?
                    .fill(call.input::<f32>(0)?[0] + index as f32 + 1.0);
            }
            Ok(())
        })
    }
}

impl Operator for Host {
    fn name(&self) -> &str {
        "Host"
    }

    fn output_types(&self, _: &[TensorType]) -> Result<Vec<TensorType>, OperatorError> {
        self.lengths
            .iter()
            .map(|&length| Ok(TensorType::new(F32, &[length])?))
            .collect()
    }

    fn run(&self, call: &mut Call<'_>) -> Result<(), OperatorError> {
        (self.kernel)(call)
    }
}
