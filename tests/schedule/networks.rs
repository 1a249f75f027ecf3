//! Synthetic training graphs, for tests and benchmarks.

use tenpool::schedule::{Graph, Step, ValueId, ValueKind};

const BATCH: u64 = 32;
const FLOPS_PER_SECOND: f64 = 60e9;
const BYTES_PER_SECOND: f64 = 10e9;

pub struct Network {
    pub graph: Graph,
    pub forward_seconds: f64,
}

#[derive(Clone, Copy)]
struct Activation {
    value: ValueId,
    bytes: u64,
    side: u64,
    channels: u64,
}

struct Layer {
    input: Activation,
    weight: ValueId,
    weight_bytes: u64,
    mask: Option<ValueId>,
    seconds: f64,
    /// How many layers back a residual connection to this layer's output starts.
    skip: Option<usize>,
}

struct Trainer {
    graph: Graph,
    layers: Vec<Layer>,
    last: Activation,
}

fn traffic(bytes: u64) -> f64 {
    bytes as f64 / BYTES_PER_SECOND
}

impl Trainer {
    fn new(side: u64, channels: u64) -> Self {
        let mut graph = Graph::new();
        let bytes = 4 * BATCH * side * side * channels;
        let value = graph.value(bytes, ValueKind::External).unwrap();
        Self {
            graph,
            layers: Vec::new(),
            last: Activation {
                value,
                bytes,
                side,
                channels,
            },
        }
    }

    fn make(&mut self, bytes: u64, step: Step) -> ValueId {
        let value = self.graph.value(bytes, ValueKind::Temporary).unwrap();
        self.graph.step(step.writes([value])).unwrap();
        value
    }

    /// A convolution with `taps` inputs to each output, fused with a clamp or a residual sum.
    fn convolve(
        &mut self,
        channels: u64,
        stride: u64,
        taps: u64,
        clamp: bool,
        skip: Option<usize>,
    ) {
        let input = self.last;
        let side = input.side / stride;
        let bytes = 4 * BATCH * side * side * channels;
        let weight_bytes = 4 * channels * taps;
        let weight = self.graph.value(weight_bytes, ValueKind::External).unwrap();
        let seconds = (bytes / 2 * taps) as f64 / FLOPS_PER_SECOND + traffic(input.bytes + bytes);
        let residual = skip.map(|back| self.layers[self.layers.len() - back].input.value);
        let value = self.make(
            bytes,
            Step::new(seconds)
                .reads([input.value, weight])
                .reads(residual),
        );
        let mask = clamp.then(|| self.make(bytes / 32, Step::new(traffic(bytes)).reads([value])));
        self.layers.push(Layer {
            input,
            weight,
            weight_bytes,
            mask,
            seconds,
            skip,
        });
        self.last = Activation {
            value,
            bytes,
            side,
            channels,
        };
    }

    fn differentiate(mut self) -> Network {
        let layers = std::mem::take(&mut self.layers);
        let mut bytes = self.last.bytes;
        let loss = self.graph.value(4, ValueKind::Output).unwrap();
        let mut gradient = self.make(
            bytes,
            Step::new(traffic(bytes))
                .reads([self.last.value])
                .writes([loss]),
        );
        let mut residuals = vec![None; layers.len()];
        for (index, layer) in layers.iter().enumerate().rev() {
            if let Some(back) = layer.skip {
                residuals[index - back] = Some(gradient);
            }
            if let Some(mask) = layer.mask {
                gradient = self.make(
                    bytes,
                    Step::new(traffic(2 * bytes))
                        .reads([gradient, mask])
                        .in_place(0, 0),
                );
            }
            let change = self.make(
                layer.weight_bytes,
                Step::new(layer.seconds).reads([gradient, layer.input.value]),
            );
            bytes = layer.input.bytes;
            if index > 0 {
                gradient = self.make(
                    bytes,
                    Step::new(layer.seconds)
                        .reads([gradient, layer.weight])
                        .reads(residuals[index]),
                );
            }
            let update = Step::new(traffic(3 * layer.weight_bytes)).reads([change]);
            self.graph.step(update.updates([layer.weight])).unwrap();
        }
        Network {
            graph: self.graph,
            forward_seconds: layers.iter().map(|layer| layer.seconds).sum(),
        }
    }

    fn inverted_residual(&mut self, expansion: u64, channels: u64, stride: u64) {
        let narrow = self.last.channels;
        let wide = narrow * expansion;
        if expansion > 1 {
            self.convolve(wide, 1, narrow, true, None);
        }
        self.convolve(wide, stride, 9, true, None);
        self.convolve(
            channels,
            1,
            wide,
            false,
            (stride == 1 && narrow == channels).then_some(2),
        );
    }
}

/// One training step of MobileNetV2's 52 convolutions at batch 32.
pub fn mobilenet_v2() -> Network {
    let mut trainer = Trainer::new(224, 3);
    trainer.convolve(32, 2, 27, true, None);
    let stages = [
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ];
    for (expansion, channels, blocks, stride) in stages {
        for block in 0..blocks {
            trainer.inverted_residual(expansion, channels, if block == 0 { stride } else { 1 });
        }
    }
    trainer.convolve(1280, 1, 320, true, None);
    trainer.differentiate()
}

/// A training step of about `steps` steps: a tower of residual blocks of varying width.
pub fn tower(steps: u64) -> Network {
    let mut trainer = Trainer::new(14, 32);
    for block in 0..steps / 16 {
        trainer.inverted_residual(2 + block * 7 % 5, 32, 1);
    }
    trainer.differentiate()
}
