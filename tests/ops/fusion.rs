//! Fused graphs against the same graphs with fusion blocked by negations around every result.

use std::sync::{Arc, Mutex};

use tenpool::exec::{
    Binding, CompileError, CompiledModel, Error, Loss, Observer, Operation, Optimizer, Options,
    Training,
};
use tenpool::graph::{Constant, Dim, GraphBuilder, Model, Node};
use tenpool::tensor::ElementType;

use crate::case::scattered;

const BATCH: usize = 8;

/// A graph from `x` to `y`. Each node is `output = Operator input.. attribute=list..`, where an
/// input is an earlier name, a number, or a new weight written as `[dims]`.
struct Sketch<'a> {
    sample: &'a [usize],
    nodes: &'a str,
}

fn list<T: std::str::FromStr>(text: &str) -> Vec<T> {
    text.split(',')
        .filter_map(|item| item.parse().ok())
        .collect()
}

#[derive(Clone, Default)]
struct Kernels(Arc<Mutex<Vec<String>>>);

impl Observer for Kernels {
    fn operation_begin(&mut self, operation: &Operation<'_>) {
        self.0.lock().unwrap().push(operation.kernel.into());
    }
}

impl Sketch<'_> {
    fn model(&self, blocked: bool) -> Model {
        let dims = self.sample.iter().map(|&len| Dim::Fixed(len));
        let mut graph = GraphBuilder::new("sketch").opset(17).input(
            "x",
            ElementType::F32,
            [Dim::symbol("n")].into_iter().chain(dims),
        );
        let mut count = 0;
        for line in self.nodes.split(';') {
            let words: Vec<_> = line.split_whitespace().collect();
            let (attributes, operands): (Vec<&str>, Vec<&str>) =
                words[3..].iter().partition(|word| word.contains('='));
            let mut inputs = Vec::new();
            for operand in operands {
                count += 1;
                let mut name = format!("v{count}");
                if let Ok(number) = operand.parse::<f32>() {
                    let value = Constant::new(&[], &[number]).unwrap();
                    graph = graph
                        .node(Node::new("Constant", [""; 0], [&name]).attribute("value", value));
                } else if let Some(dims) = operand.strip_suffix(']') {
                    // `+[dims]` is positive.
                    let (sign, dims) = dims.split_once('[').unwrap();
                    let (dims, low) = (list::<usize>(dims), if sign == "+" { 0.2 } else { -0.5 });
                    let values = scattered(dims.iter().product(), low, 0.5, count);
                    graph = graph.weight(&name, Constant::new(&dims, &values).unwrap());
                } else {
                    name = operand.into();
                }
                inputs.push(name);
            }
            let [result, raw, negated] =
                ["", "+", "-"].map(|prefix| format!("{prefix}{}", words[0]));
            let mut node = Node::new(words[2], inputs, [if blocked { &raw } else { &result }]);
            for (name, value) in attributes.iter().filter_map(|word| word.split_once('=')) {
                node = match name {
                    "group" | "transB" => node.attribute(name, list::<i64>(value)[0]),
                    "alpha" => node.attribute(name, list::<f32>(value)[0]),
                    _ => node.attribute(name, list::<i64>(value)),
                };
            }
            graph = graph.node(node);
            if blocked {
                graph = graph
                    .node(Node::new("Neg", [&raw], [&negated]))
                    .node(Node::new("Neg", [&negated], [&result]));
            }
        }
        Model::new(graph.output("y").build().unwrap(), []).unwrap()
    }

    /// The output if inferring, then each weight's change, and the kernels that ran.
    fn run(&self, model: &Model, options: &Options) -> (Vec<Vec<f32>>, Vec<String>) {
        let compiled = CompiledModel::new(model, options).unwrap();
        let (mut run, kernels) = (compiled.execution(), Kernels::default());
        run.set_observer(Some(Box::new(kernels.clone()))).unwrap();
        let (input, output) = (
            run.input_type(0).unwrap().clone(),
            run.output_type(0).unwrap().clone(),
        );
        run.bind_input(0, scattered(input.elements(), -2.0, 2.0, 0))
            .unwrap();
        let mut results = Vec::new();
        if options.training.is_some() {
            run.bind_labels(0, scattered(output.elements(), -1.0, 1.0, 1))
                .unwrap();
            run.train_step().unwrap();
        } else {
            run.bind_output(0, Binding::zeroed(&output).unwrap())
                .unwrap();
            run.run().unwrap();
            results.push(run.output::<f32>(0).unwrap().to_vec());
        }
        for (index, (_, before)) in model.weights().iter().enumerate() {
            let [before, after] = [before, &compiled.weight(index).unwrap()]
                .map(|weight| weight.to_vec::<f32>().unwrap());
            results.push(
                before
                    .iter()
                    .zip(after)
                    .map(|(before, after)| before - after)
                    .collect(),
            );
        }
        (results, std::mem::take(&mut kernels.0.lock().unwrap()))
    }

    /// Checks which kernels inference runs, and the results of inference, of training, and of
    /// training in the smallest budget, which splits the batch.
    #[track_caller]
    fn check(&self, kernels: &str) {
        let (fused, blocked) = (self.model(false), self.model(true));
        let mut options = Options::default();
        (options.poison, options.threads) = (true, Some(2));
        options.dims.insert("n".into(), BATCH);
        let (inferred, ran) = self.run(&fused, &options);
        let ran: Vec<_> = ran.into_iter().filter(|kernel| kernel != "View").collect();
        assert_eq!(ran.join(" "), kernels);
        assert_close(&inferred, &self.run(&blocked, &options).0);

        options.training = Some(Training::new(Loss::SquaredError, Optimizer::sgd(100.0)));
        let expected = self.run(&blocked, &options).0;
        assert_close(&self.run(&fused, &options).0, &expected);
        options.budget = Some(1);
        let Err(Error::Compile(CompileError::DoesNotFit { smallest, .. })) =
            CompiledModel::new(&fused, &options)
        else {
            panic!("a byte is enough");
        };
        options.budget = Some(smallest);
        assert!(
            CompiledModel::new(&fused, &options)
                .unwrap()
                .memory()
                .batch_parts
                > 1
        );
        assert_close(&self.run(&fused, &options).0, &expected);
    }
}

#[track_caller]
fn assert_close(actual: &[Vec<f32>], expected: &[Vec<f32>]) {
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let largest = expected
            .iter()
            .fold(0.1, |most, value| value.abs().max(most));
        for (actual, expected) in actual.iter().zip(expected) {
            assert!(
                (actual - expected).abs() <= 2e-4 * largest,
                "tensor {index}: {actual}, not {expected}"
            );
        }
    }
}

#[track_caller]
fn check(sample: &[usize], nodes: &str, kernels: &str) {
    Sketch { sample, nodes }.check(kernels);
}

#[test]
fn a_residual_block_is_two_steps() {
    let nodes = "a = Conv x [4,3,3,3] [4] pads=1,1,1,1; b = BatchNormalization a [4] [4] [4] +[4]; c = Clip b -0.5 1;
        d = Conv c [4,4,1,1]; e = Mul d [4,1,1]; f = Add [1,4,1,1] e; g = Add c f; y = Relu g";
    check(&[3, 9, 9], nodes, "Conv Conv");
}

#[test]
fn depthwise_and_transposed_convolutions_take_what_they_can() {
    let nodes = "a = Conv x [3,1,3,3] pads=1,1,1,1 group=3; b = Mul a [3,1,1]; c = Add b x;
        d = ConvTranspose c [3,2,2,2] strides=2,2; e = Add d [2,1,1]; f = Mul e [2,1,1]; y = Relu f";
    check(&[3, 9, 9], nodes, "Conv Add ConvTranspose Mul Relu");
}

#[test]
fn steps_out_of_order_or_read_twice_stay_apart() {
    check(
        &[3, 6, 6],
        "a = Conv x [3,3,1,1]; b = Relu a; y = Add b x",
        "Conv Add",
    );
    check(
        &[3, 6, 6],
        "a = Conv x [3,3,1,1]; b = Relu a; y = Add a b",
        "Conv Relu Add",
    );
    check(
        &[3, 6, 6],
        "a = Conv x [3,3,1,1]; b = Add a x; y = Mul b [3,1,1]",
        "Conv Mul",
    );
    // As long as the channels, but along another axis.
    check(
        &[3, 3, 3],
        "a = Conv x [3,3,1,1]; y = Add a [3]",
        "Conv Add",
    );
    check(&[5, 5], "a = MatMul x [5,5]; y = Add a [5,1]", "MatMul Add");
    check(
        &[5, 5],
        "a = MatMul x [5,5]; b = Add a [5]; y = Mul b 2",
        "MatMul Mul",
    );
}

#[test]
fn a_scale_that_depends_on_the_sample_stays_apart() {
    let nodes = "a = Conv x [3,3,1,1]; s = GlobalAveragePool x; y = Mul a s";
    check(&[3, 16, 16], nodes, "Conv ReduceMean Mul");
}

#[test]
fn matrix_products_absorb_transposes_factors_and_sums() {
    let nodes = "q = MatMul x [6,6]; k = MatMul x [6,6]; qt = Transpose q perm=0,2,1,3; kt = Transpose k perm=0,2,3,1;
        half = Mul qt 0.5; s = MatMul half kt; scaled = Div s 3; y = Add [5] scaled";
    check(&[5, 2, 6], nodes, "MatMul MatMul MatMul");
    check(
        &[40],
        "a = Gemm x [40,40] [40] transB=1 alpha=0.5; b = Add a x; y = Relu b",
        "MatMul",
    );
}

#[test]
fn written_out_activations_are_one_step() {
    for (ending, kernels) in [
        ("d = Mul x c; y = Mul d 0.5", "Gelu"),
        ("d = Mul x 0.5; y = Mul d c", "Gelu"),
        ("d = Mul 0.5 c; y = Mul x d", "Gelu"),
        ("d = Mul x c; y = Mul d 0.6", "Div Erf Add Mul Mul"),
    ] {
        let nodes = format!(
            "x1 = MatMul x [7,7]; a = Div x1 1.4142135; b = Erf a; c = Add b 1; {}",
            ending.replace(" x ", " x1 ")
        );
        check(&[7], &nodes, &format!("MatMul {kernels}"));
    }
    check(
        &[7],
        "a = MatMul x [7,7]; b = Sigmoid a; y = Mul b a",
        "MatMul Swish",
    );
    check(
        &[7],
        "a = MatMul x [7,7]; b = Sigmoid a; y = Mul b x",
        "MatMul Sigmoid Mul",
    );
    check(
        &[7],
        "a = MatMul x [7,7]; b = HardSigmoid a alpha=0.16666667; y = Mul a b",
        "MatMul HardSwish",
    );
}

#[test]
fn written_out_layer_normalisation_is_one_step() {
    for (axis, kernels) in [
        (2, "LayerNormalization"),
        (1, "ReduceMean Sub Power ReduceMean Add Sqrt Div Mul Add"),
    ] {
        let nodes = format!(
            "a = MatMul x [6,6]; m = ReduceMean a axes={axis}; d = Sub a m; p = Pow d 2; v = ReduceMean p axes={axis};
            e = Add v 0.01; s = Sqrt e; n = Div d s; g = Mul n [6]; y = Add g [6]"
        );
        check(&[6, 6], &nodes, &format!("MatMul {kernels}"));
    }
}

#[test]
fn inference_pools_a_large_first_layer_without_holding_it() {
    let nodes = "a = Conv x [24,2,3,3] [24] pads=1,1,1,1; b = Relu a; y = MaxPool b kernel_shape=2,2 strides=2,2";
    let sketch = Sketch {
        sample: &[2, 130, 130],
        nodes,
    };
    let [fused, blocked] =
        [false, true].map(|blocked| sketch.run(&sketch.model(blocked), &Options::default()));
    assert_eq!(fused.1, ["ConvMaxPool"]);
    assert_eq!(fused.0, blocked.0);
}
