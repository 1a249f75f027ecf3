//! Builds LeNet in Rust and trains it on Fashion-MNIST, to at least 88% test accuracy.
//!
//! ```sh
//! sudo apt install dataset-fashion-mnist
//! cargo run --release --example fashion_mnist [FOLDER]
//! ```

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Instant;

use tenpool::exec::{CompiledModel, Execution, Loss, Optimizer, Options, Slot, Training};
use tenpool::graph::{Constant, Dim, GraphBuilder, Model, Node};
use tenpool::report::Bytes;
use tenpool::tensor::ElementType;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SIDE: usize = 28;
const PIXELS: usize = SIDE * SIDE;
const CLASSES: usize = 10;
/// Divides the sizes of both sets, so that no batch is short.
const BATCH: usize = 50;
/// One for each epoch.
const RATES: [f32; 4] = [0.002, 0.002, 0.001, 0.0002];
const TARGET: f64 = 0.88;

fn main() -> Result<()> {
    let folder = std::env::args()
        .nth(1)
        .unwrap_or("/usr/share/datasets/fashion-mnist".into());
    let train = Images::read(folder.as_ref(), "train")?;
    let test = Images::read(folder.as_ref(), "t10k")?;
    let mut random = fastrand::Rng::with_seed(0);

    let mut options = Options::default();
    options.dims.insert("batch".into(), BATCH);
    options.training = Some(Training::new(Loss::CrossEntropy, Optimizer::adam(RATES[0])));
    let compiled = CompiledModel::new(&lenet(&mut random)?, &options)?;
    println!(
        "a training step needs {}",
        Bytes(compiled.memory().arena_bytes)
    );

    // Pixels and labels stay bytes; they are converted at the model's boundary.
    let mut run = compiled.execution();
    run.bind_input(0, vec![0u8; BATCH * PIXELS])?;
    run.bind_labels(0, vec![0u8; BATCH])?;
    run.bind_output(0, vec![0f32; BATCH * CLASSES])?;

    let (started, mut accuracy) = (Instant::now(), 0.0);
    let mut order = Vec::from_iter(0..train.labels.len());
    for (epoch, rate) in (1..).zip(RATES) {
        compiled.set_learning_rate(rate)?;
        random.shuffle(&mut order);
        let mut loss = 0.0;
        for rows in order.chunks_exact(BATCH) {
            train.load(rows, &mut run)?;
            run.train_step()?;
            loss += run.loss(0)? / (order.len() / BATCH) as f32;
        }
        accuracy = test.accuracy(&mut run)?;
        let (percent, seconds) = (100.0 * accuracy, started.elapsed().as_secs());
        println!("epoch {epoch}: loss {loss:.3}, test accuracy {percent:.2}%, {seconds} s");
    }
    if accuracy < TARGET {
        return Err(format!("the accuracy is below {TARGET}").into());
    }
    Ok(())
}

fn lenet(random: &mut fastrand::Rng) -> Result<Model> {
    let image = [Dim::symbol("batch"), 1.into(), SIDE.into(), SIDE.into()];
    let mut graph = GraphBuilder::new("lenet").input("pixels", ElementType::F32, image);
    let layers: [(&str, &[usize]); 5] = [
        ("conv1", &[6, 1, 5, 5]),
        ("conv2", &[16, 6, 5, 5]),
        ("dense1", &[120, 400]),
        ("dense2", &[84, 120]),
        ("dense3", &[CLASSES, 84]),
    ];
    for (layer, dims) in layers {
        // He's uniform initialisation.
        let fan_in: usize = dims[1..].iter().product();
        let bound = (6.0 / fan_in as f32).sqrt();
        let values = (0..dims[0] * fan_in).map(|_| bound * (2.0 * random.f32() - 1.0));
        let (weight, bias) = (Vec::from_iter(values), vec![0f32; dims[0]]);
        graph = graph
            .weight(format!("{layer}.w"), Constant::new(dims, &weight)?)
            .weight(format!("{layer}.b"), Constant::new(&dims[..1], &bias)?);
    }

    let layer = |operator, input: &str, name: &str| {
        Node::new(
            operator,
            [input, &format!("{name}.w"), &format!("{name}.b")],
            [name],
        )
    };
    let dense = |input, name| layer("Gemm", input, name).attribute("transB", 1);
    let relu = |input, name| Node::new("Relu", [input], [name]);
    let pool = |input, name| {
        let node = Node::new("MaxPool", [input], [name]);
        node.attribute("kernel_shape", [2, 2])
            .attribute("strides", [2, 2])
    };
    let nodes = [
        // A node's constant, unlike a weight, is not trained.
        Node::new("Constant", [""; 0], ["scale"]).attribute("value_float", 1.0f32 / 255.0),
        Node::new("Mul", ["pixels", "scale"], ["image"]),
        layer("Conv", "image", "conv1").attribute("pads", [2; 4]),
        relu("conv1", "relu1"),
        pool("relu1", "pool1"),
        layer("Conv", "pool1", "conv2"),
        relu("conv2", "relu2"),
        pool("relu2", "pool2"),
        Node::new("Flatten", ["pool2"], ["features"]),
        dense("features", "dense1"),
        relu("dense1", "relu3"),
        dense("relu3", "dense2"),
        relu("dense2", "relu4"),
        dense("relu4", "dense3"),
    ];
    let graph = nodes
        .into_iter()
        .fold(graph, GraphBuilder::node)
        .output("dense3");
    Ok(Model::new(graph.build()?, [])?)
}

struct Images {
    pixels: Vec<u8>,
    labels: Vec<u8>,
}

impl Images {
    /// Reads a pair of gzipped IDX files, whose headers have four bytes and four more per axis.
    fn read(folder: &Path, set: &str) -> Result<Self> {
        let idx = |kind: &str, axes: usize| -> Result<Vec<u8>> {
            let path = folder.join(format!("{set}-{kind}-idx{axes}-ubyte.gz"));
            let file = File::open(&path).map_err(|error| format!("{}: {error}", path.display()))?;
            let (mut unzipped, mut bytes) = (flate2::read::GzDecoder::new(file), Vec::new());
            unzipped.read_exact(&mut vec![0; 4 + 4 * axes])?;
            unzipped.read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        let (pixels, labels) = (idx("images", 3)?, idx("labels", 1)?);
        if pixels.len() != labels.len() * PIXELS {
            return Err(format!("{set}: the images and labels do not match").into());
        }
        Ok(Self { pixels, labels })
    }

    fn load(&self, rows: &[usize], run: &mut Execution) -> Result<()> {
        for (image, &row) in run
            .bytes_mut(Slot::Input(0))?
            .chunks_exact_mut(PIXELS)
            .zip(rows)
        {
            image.copy_from_slice(&self.pixels[row * PIXELS..][..PIXELS]);
        }
        for (label, &row) in run.bytes_mut(Slot::Labels(0))?.iter_mut().zip(rows) {
            *label = self.labels[row];
        }
        Ok(())
    }

    fn accuracy(&self, run: &mut Execution) -> Result<f64> {
        let mut right = 0;
        for rows in Vec::from_iter(0..self.labels.len()).chunks_exact(BATCH) {
            self.load(rows, run)?;
            run.run()?;
            for (scores, &row) in run.output::<f32>(0)?.chunks_exact(CLASSES).zip(rows) {
                let best = (0..CLASSES).max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
                right += u32::from(best == Some(self.labels[row].into()));
            }
        }
        Ok(f64::from(right) / self.labels.len() as f64)
    }
}
