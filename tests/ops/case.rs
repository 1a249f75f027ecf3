//! A small graph around one operator, and ways to run and check it.

use tenpool::exec::{
    Binding, CompiledModel, Error, Execution, Loss, Optimizer, Options, Reduction, Training,
};
use tenpool::graph::{Attribute, Constant, Dim, GraphBuilder, Model, Node};
use tenpool::tensor::{Element, ElementType};

/// The step of a central difference.
const STEP: f32 = 1.0 / 256.0;

#[derive(Clone)]
enum Operand {
    /// Floats that the gradient is taken by.
    Variable(Vec<usize>, Vec<f32>),
    Fixed(Constant),
    Skipped,
}

#[derive(Clone)]
pub struct Case {
    operator: &'static str,
    operands: Vec<Operand>,
    attributes: Vec<(&'static str, Attribute)>,
    opset: i64,
    /// Which of the node's outputs is the model's.
    output: usize,
    /// Which member of that output, if it is a sequence.
    member: Option<i64>,
}

pub fn op(operator: &'static str) -> Case {
    Case {
        operator,
        operands: Vec::new(),
        attributes: Vec::new(),
        opset: 29,
        output: 0,
        member: None,
    }
}

/// `count` numbers evenly spaced in `lo..hi` and shuffled, so that no two are close and none is round.
pub fn scattered(count: usize, lo: f32, hi: f32, seed: usize) -> Vec<f32> {
    let mut ranks: Vec<_> = (0..count as u64).collect();
    ranks.sort_by_key(|rank| {
        (rank + 7 * seed as u64 + 1)
            .wrapping_pow(3)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
    });
    let phase = 0.3 + 0.27 * (seed % 3) as f32;
    let place = |rank| lo + (hi - lo) * (rank as f32 + phase) / count as f32;
    ranks.into_iter().map(place).collect()
}

impl Case {
    pub fn var(self, dims: &[usize]) -> Self {
        self.within(dims, -2.0, 2.0)
    }

    pub fn within(self, dims: &[usize], lo: f32, hi: f32) -> Self {
        let values = scattered(dims.iter().product(), lo, hi, self.operands.len());
        self.values(dims, &values)
    }

    pub fn values(mut self, dims: &[usize], values: &[f32]) -> Self {
        self.operands
            .push(Operand::Variable(dims.into(), values.into()));
        self
    }

    pub fn fixed<T: Element>(mut self, dims: &[usize], values: &[T]) -> Self {
        self.operands
            .push(Operand::Fixed(Constant::new(dims, values).unwrap()));
        self
    }

    pub fn list(self, values: &[i64]) -> Self {
        self.fixed(&[values.len()], values)
    }

    pub fn skip(mut self) -> Self {
        self.operands.push(Operand::Skipped);
        self
    }

    pub fn with(mut self, name: &'static str, value: impl Into<Attribute>) -> Self {
        self.attributes.push((name, value.into()));
        self
    }

    pub fn opset(self, opset: i64) -> Self {
        Self { opset, ..self }
    }

    pub fn output(self, output: usize) -> Self {
        Self { output, ..self }
    }

    pub fn member(self, position: i64) -> Self {
        Self {
            member: Some(position),
            ..self
        }
    }

    fn variables(&self) -> Vec<Vec<f32>> {
        let values = |operand: &Operand| match operand {
            Operand::Variable(_, values) => Some(values.clone()),
            _ => None,
        };
        self.operands.iter().filter_map(values).collect()
    }

    /// Each variable is an input plus a weight of zeros. The sums, and two negations of the result,
    /// make the node's operands and seed the arena's own, so that it can run in place.
    fn model(&self) -> Model {
        let (mut graph, mut inputs) = (GraphBuilder::new("case").opset(self.opset), Vec::new());
        for (index, operand) in self.operands.iter().enumerate() {
            let [input, weight, mut name] = ["v", "w", "x"].map(|kind| format!("{kind}{index}"));
            match operand {
                Operand::Variable(dims, values) => {
                    let zeros = Constant::new(dims, &vec![0f32; values.len()]).unwrap();
                    graph = graph
                        .input(
                            &input,
                            ElementType::F32,
                            dims.iter().map(|&dim| Dim::Fixed(dim)),
                        )
                        .weight(&weight, zeros)
                        .node(Node::new("Add", [input, weight], [&name]));
                }
                Operand::Fixed(value) => {
                    let node = Node::new("Constant", [""; 0], [&name]);
                    graph = graph.node(node.attribute("value", value.clone()));
                }
                Operand::Skipped => name.clear(),
            }
            inputs.push(name);
        }
        let mut node = Node::new(
            self.operator,
            inputs,
            (0..=self.output).map(|at| format!("y{at}")),
        );
        for (name, value) in &self.attributes {
            node = node.attribute(*name, value.clone());
        }
        let mut result = format!("y{}", self.output);
        if let Some(position) = self.member {
            graph = graph
                .node(Node::new("Constant", [""; 0], ["at"]).attribute("value_int", position))
                .node(Node::new("SequenceAt", [&result, "at"], ["member"]));
            result = "member".into();
        }
        let graph = graph
            .node(node)
            .node(Node::new("Neg", [result], ["negated"]))
            .node(Node::new("Neg", ["negated"], ["out"]));
        Model::new(graph.output("out").build().unwrap(), []).unwrap()
    }

    pub fn run(&self) -> Result<Vec<f32>, Error> {
        let compiled = CompiledModel::new(&self.model(), &options(true))?;
        evaluate(&compiled, &self.variables())
    }

    /// Each variable's gradient of the summed squared error from `labels`, as one SGD step at
    /// rate 1 reveals it.
    pub fn gradients(&self, labels: &[f32], reuse: bool) -> Vec<Vec<f32>> {
        let mut training = Training::new(Loss::SquaredError, Optimizer::sgd(1.0));
        training.reduction = Reduction::Sum;
        let mut options = options(reuse);
        options.training = Some(training);
        let compiled = CompiledModel::new(&self.model(), &options).unwrap();
        let variables = self.variables();
        let mut run = bound(&compiled, &variables).unwrap();
        run.bind_labels(0, Binding::from(labels)).unwrap();
        run.train_step().unwrap();
        let gradient = |index| {
            let weight = compiled.weight(index).unwrap().to_vec::<f32>().unwrap();
            weight.iter().map(|weight| -weight).collect()
        };
        (0..variables.len()).map(gradient).collect()
    }

    /// Compares the gradient with central differences, at up to `samples` elements of each variable.
    #[track_caller]
    pub fn check_some(&self, samples: usize) {
        let name = format!("{} {:?}", self.operator, self.attributes);
        let compiled = CompiledModel::new(&self.model(), &options(true)).expect(&name);
        let mut variables = self.variables();
        let outputs = evaluate(&compiled, &variables).unwrap();
        // With errors of half the seeds, the loss's gradient is that of `seeds . outputs`.
        let seeds = scattered(outputs.len(), -1.0, 1.5, 11);
        let labels: Vec<_> = outputs
            .iter()
            .zip(&seeds)
            .map(|(y, seed)| y - seed / 2.0)
            .collect();
        let gradients = self.gradients(&labels, true);
        assert!(
            gradients == self.gradients(&labels, false),
            "{name}: reuse changes the gradient"
        );
        for (index, gradient) in gradients.iter().enumerate() {
            for at in (0..gradient.len())
                .rev()
                .step_by(gradient.len().div_ceil(samples))
            {
                let value = variables[index][at];
                let [above, below] = [STEP, -STEP].map(|step| {
                    variables[index][at] = value + step;
                    evaluate(&compiled, &variables).unwrap()
                });
                variables[index][at] = value;
                let rises = above.iter().zip(below).zip(&seeds);
                let rise: f64 = rises
                    .map(|((above, below), seed)| f64::from((above - below) * seed))
                    .sum();
                let (expected, actual) = (rise as f32 / (2.0 * STEP), gradient[at]);
                assert!(
                    (actual - expected).abs() <= 2e-3 + 3e-3 * expected.abs(),
                    "{name}: variable {index}, element {at}: {actual}, but differences give {expected}"
                );
            }
        }
    }

    #[track_caller]
    pub fn check(&self) {
        self.check_some(64);
    }
}

fn options(reuse: bool) -> Options {
    let mut options = Options::default();
    (options.reuse, options.poison, options.threads) = (reuse, true, Some(2));
    options
}

fn bound<'a>(compiled: &CompiledModel, inputs: &'a [Vec<f32>]) -> Result<Execution<'a>, Error> {
    let mut run = compiled.execution();
    for (index, input) in inputs.iter().enumerate() {
        run.bind_input(index, Binding::from(&input[..]))?;
    }
    run.bind_output(0, Binding::zeroed(run.output_type(0)?)?)?;
    Ok(run)
}

fn evaluate(compiled: &CompiledModel, inputs: &[Vec<f32>]) -> Result<Vec<f32>, Error> {
    let mut run = bound(compiled, inputs)?;
    run.run()?;
    Ok(run.output::<f32>(0)?.to_vec())
}
