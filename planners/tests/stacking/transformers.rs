//! The buffers of unfused transformers at any batch and length. The `resizing` benchmark shares this.

use tenpool_planners::{Buffer, Problem};

#[derive(Clone, Copy, Debug)]
pub struct Transformer {
    pub name: &'static str,
    layers: usize,
    width: u64,
    heads: u64,
    hidden: u64,
    /// Zero for an encoder.
    vocabulary: u64,
    /// Whether it has rotary positions and a gated perceptron, and returns its keys and values.
    modern: bool,
    /// Whether each product's weight is in the arena from two steps before it.
    streams_weights: bool,
    trains: bool,
}

const BERT: Transformer = Transformer {
    name: "BERT",
    layers: 12,
    width: 768,
    heads: 12,
    hidden: 3072,
    vocabulary: 0,
    modern: false,
    streams_weights: false,
    trains: false,
};

const LLAMA: Transformer = Transformer {
    name: "Llama",
    layers: 16,
    width: 2048,
    heads: 32,
    hidden: 8192,
    vocabulary: 32_000,
    modern: true,
    ..BERT
};

pub const MODELS: [Transformer; 7] = [
    BERT,
    Transformer {
        name: "MiniLM",
        layers: 6,
        width: 384,
        hidden: 1536,
        ..BERT
    },
    Transformer {
        name: "GPT-2",
        layers: 24,
        vocabulary: 50_257,
        ..BERT
    },
    LLAMA,
    Transformer {
        name: "Llama, weights streamed",
        streams_weights: true,
        ..LLAMA
    },
    Transformer {
        name: "BERT, weights streamed",
        streams_weights: true,
        ..BERT
    },
    Transformer {
        name: "BERT, training",
        trains: true,
        ..BERT
    },
];

/// Batches and lengths.
pub const MAXIMUM: (u64, u64) = (32, 1024);
pub const TYPICAL: [(u64, u64); 5] = [(1, 1), (1, 128), (4, 512), (8, 64), (32, 256)];

/// Shapes that the stacking is not told of.
pub fn others() -> impl Iterator<Item = (u64, u64)> {
    let lengths = [
        1, 2, 5, 16, 40, 77, 100, 150, 200, 300, 384, 450, 600, 777, 900, 1024,
    ];
    let shapes = [1, 2, 3, 7, 16, 32]
        .into_iter()
        .flat_map(move |b| lengths.map(|l| (b, l)));
    shapes.filter(|shape| *shape != MAXIMUM && !TYPICAL.contains(shape))
}

struct Tensor {
    first: i64,
    last: i64,
    elements: u64,
    inputs: Vec<usize>,
    /// The elements of the weight that its step reads.
    weight: u64,
    /// Whether its step's gradient reads the inputs.
    saves: bool,
}

#[derive(Default)]
struct Tape {
    tensors: Vec<Tensor>,
    now: i64,
}

impl Tape {
    fn step(&mut self, inputs: &[usize], elements: u64) -> usize {
        self.now += 1;
        for &input in inputs {
            self.tensors[input].last = self.now;
        }
        self.tensors.push(Tensor {
            first: self.now,
            last: self.now,
            elements,
            inputs: inputs.to_vec(),
            weight: 0,
            saves: false,
        });
        self.tensors.len() - 1
    }

    fn saving(&mut self, inputs: &[usize], elements: u64, weight: u64) -> usize {
        let result = self.step(inputs, elements);
        (self.tensors[result].saves, self.tensors[result].weight) = (true, weight);
        result
    }

    fn backward(&mut self, output: usize) {
        let mut gradients = vec![None; output + 1];
        gradients[output] = Some(self.step(&[output], self.tensors[output].elements));
        for result in (0..=output).rev() {
            let Some(gradient) = gradients[result] else {
                continue;
            };
            let Tensor { weight, saves, .. } = self.tensors[result];
            let inputs = self.tensors[result].inputs.clone();
            let mut reads = vec![gradient];
            reads.extend(inputs.iter().filter(|_| saves));
            if weight > 0 {
                self.step(&reads, weight);
            }
            for input in inputs {
                let elements = self.tensors[input].elements;
                let part = self.step(&reads, elements);
                gradients[input] =
                    Some(gradients[input].map_or(part, |sum| self.step(&[sum, part], elements)));
            }
        }
    }
}

impl Transformer {
    pub fn problem(&self, (batch, length): (u64, u64)) -> Problem {
        let (tokens, width, hidden) = (batch * length, self.width, self.hidden);
        let (narrow, wide, square) = (
            tokens * width,
            tokens * hidden,
            tokens * length * self.heads,
        );
        let (mut tape, mut outputs) = (Tape::default(), Vec::new());
        let ids = tape.step(&[], 2 * tokens);
        let mask = tape.step(&[], tokens * length);
        let mut x = tape.step(&[ids], narrow);
        for _ in 0..self.layers {
            let normed = tape.saving(&[x], narrow, 0);
            let [q, k, v] = [self.modern, self.modern, false].map(|rotates| {
                let projected = tape.saving(&[normed], narrow, width * width);
                let heads = tape.step(&[projected], narrow);
                if !rotates {
                    return heads;
                }
                let halves = [(); 2].map(|()| tape.step(&[heads], narrow / 2));
                let turned = tape.step(&halves, narrow);
                tape.step(&[heads, turned], narrow)
            });
            outputs.extend([k, v].into_iter().filter(|_| self.modern));
            let scores = tape.saving(&[q, k], square, 0);
            let masked = tape.step(&[scores, mask], square);
            let weights = tape.saving(&[masked], square, 0);
            let mixed = tape.saving(&[weights, v], narrow, 0);
            let merged = tape.step(&[mixed], narrow);
            let attended = tape.saving(&[merged], narrow, width * width);
            x = tape.step(&[x, attended], narrow);

            let normed = tape.saving(&[x], narrow, 0);
            let up = tape.saving(&[normed], wide, width * hidden);
            let mut active = tape.saving(&[up], wide, 0);
            if self.modern {
                let gate = tape.saving(&[normed], wide, width * hidden);
                active = tape.saving(&[active, gate], wide, 0);
            }
            let down = tape.saving(&[active], narrow, width * hidden);
            x = tape.step(&[x, down], narrow);
        }
        x = tape.saving(&[x], narrow, 0);
        if self.vocabulary > 0 {
            x = tape.saving(&[x], tokens * self.vocabulary, width * self.vocabulary);
        }
        if self.trains {
            tape.backward(x);
        }
        for output in outputs {
            tape.tensors[output].last = tape.now;
        }
        let buffer = |first, last, elements: u64| {
            Buffer::new(first, last + 1, 4 * elements).with_alignment(64)
        };
        let tensors = tape.tensors.iter();
        let weights = tensors
            .clone()
            .filter(|t| self.streams_weights && t.weight > 0);
        let weights = weights.map(|t| buffer(t.first - 2, t.first, t.weight));
        Problem::new(
            tensors
                .map(|t| buffer(t.first, t.last, t.elements))
                .chain(weights),
        )
        .unwrap()
    }

    pub fn sizes(&self, shape: (u64, u64)) -> Vec<u64> {
        self.problem(shape)
            .buffers()
            .iter()
            .map(Buffer::size)
            .collect()
    }
}
