//! A toy decoder as the host describes it: values, and the steps of two graphs over them.

use std::ops::Range;

use crate::kernels::{self, HIDDEN, Kernel, VOCABULARY, WIDTH, product};

const LAYERS: usize = 2;

/// The tokens of the prompt, and all tokens so far.
#[derive(Clone, Copy)]
pub struct Lengths {
    pub prompt: usize,
    pub context: usize,
}

#[derive(Clone, Copy)]
pub enum Axis {
    Fixed(usize),
    Prompt,
    Context,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Weight,
    Cache,
    Activation,
}

pub struct Value {
    pub role: Role,
    axes: [Axis; 2],
}

impl Value {
    pub fn shape(&self, lengths: Lengths) -> [u64; 2] {
        self.axes.map(|axis| match axis {
            Axis::Fixed(length) => length as u64,
            Axis::Prompt => lengths.prompt as u64,
            Axis::Context => lengths.context as u64,
        })
    }
}

/// Operands are positions in [`Model::values`].
pub struct Step {
    pub kernel: Kernel,
    pub inputs: Vec<usize>,
    pub output: usize,
}

#[derive(Default)]
pub struct Model {
    pub values: Vec<Value>,
    pub steps: Vec<Step>,
    /// The steps that read a whole prompt, and those that add one token.
    pub prefill: Range<usize>,
    pub decode: Range<usize>,
    pub prompt: usize,
    /// Both graphs end by writing this, and `decode` starts from it.
    pub logits: usize,
    embedding: usize,
    unembedding: usize,
    layers: Vec<Layer>,
}

#[derive(Clone, Copy)]
struct Layer {
    /// For queries, keys and values.
    projections: [usize; 3],
    caches: [usize; 2],
    up: usize,
    down: usize,
}

/// Stands in for the trained weight that is value `index`.
pub fn fill_weight(index: usize, weight: &mut [f32]) {
    let mut state = index as u32;
    weight.fill_with(|| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 8) as f32 / (1 << 25) as f32 - 0.25
    });
}

impl Model {
    pub fn new() -> Self {
        use Axis::{Context, Fixed, Prompt};
        let mut model = Self::default();
        model.embedding = model.weight(VOCABULARY, WIDTH);
        model.unembedding = model.weight(VOCABULARY, WIDTH);
        for _ in 0..LAYERS {
            let layer = Layer {
                projections: [(); 3].map(|()| model.weight(WIDTH, WIDTH)),
                caches: [(); 2].map(|()| model.value(Role::Cache, [Context, Fixed(WIDTH)])),
                up: model.weight(HIDDEN, WIDTH),
                down: model.weight(WIDTH, HIDDEN),
            };
            model.layers.push(layer);
        }
        model.prompt = model.value(Role::Activation, [Prompt, Fixed(1)]);
        model.logits = model.value(Role::Activation, [Fixed(1), Fixed(VOCABULARY)]);

        model.forward(model.prompt, Prompt, Prompt);
        model.prefill = 0..model.steps.len();
        let token = model.apply(kernels::likeliest, &[model.logits], [Fixed(1); 2]);
        model.forward(token, Fixed(1), Context);
        model.decode = model.prefill.end..model.steps.len();
        model
    }

    fn value(&mut self, role: Role, axes: [Axis; 2]) -> usize {
        self.values.push(Value { role, axes });
        self.values.len() - 1
    }

    fn weight(&mut self, rows: usize, columns: usize) -> usize {
        self.value(Role::Weight, [rows, columns].map(Axis::Fixed))
    }

    fn write(&mut self, kernel: Kernel, inputs: &[usize], output: usize) -> usize {
        self.steps.push(Step {
            kernel,
            inputs: inputs.to_vec(),
            output,
        });
        output
    }

    fn apply(&mut self, kernel: Kernel, inputs: &[usize], axes: [Axis; 2]) -> usize {
        let output = self.value(Role::Activation, axes);
        self.write(kernel, inputs, output)
    }

    fn forward(&mut self, tokens: usize, rows: Axis, context: Axis) {
        let [narrow, wide] = [WIDTH, HIDDEN].map(|width| [rows, Axis::Fixed(width)]);
        let square = product::<WIDTH, WIDTH>;
        let mut x = self.apply(kernels::embed, &[tokens, self.embedding], narrow);
        for layer in self.layers.clone() {
            let ([q, k, v], [keys, values]) = (layer.projections, layer.caches);
            let normed = self.apply(kernels::normalize, &[x], narrow);
            let queries = self.apply(square, &[normed, q], narrow);
            self.write(square, &[normed, k], keys);
            self.write(square, &[normed, v], values);
            let scores = self.apply(kernels::attend, &[queries, keys], [rows, context]);
            let mixed = self.apply(kernels::mix, &[scores, values], narrow);
            x = self.apply(kernels::add, &[x, mixed], narrow);

            let normed = self.apply(kernels::normalize, &[x], narrow);
            let up = self.apply(product::<WIDTH, HIDDEN>, &[normed, layer.up], wide);
            let active = self.apply(kernels::relu, &[up], wide);
            let down = self.apply(product::<HIDDEN, WIDTH>, &[active, layer.down], narrow);
            x = self.apply(kernels::add, &[x, down], narrow);
        }
        let inputs = [x, self.unembedding];
        self.write(product::<WIDTH, VOCABULARY>, &inputs, self.logits);
    }
}
