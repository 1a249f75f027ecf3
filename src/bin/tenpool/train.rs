//! `tenpool train`.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tenpool::exec::{self, Binding, ChromeTrace, CompiledModel, Execution, MemoryReport, Slot};
use tenpool::formats::checkpoint::{self, Checkpoint};
use tenpool::graph::Model;
use tenpool::report::Count;

use crate::model::data::{self, DataSet};
use crate::model::dims::DimArgs;
use crate::model::order::{Order, Position};
use crate::model::recipe::{self, RecipeArgs};
use crate::model::summary::Summary;
use crate::model::{self, MachineArgs};
use crate::output::{self, Console, Facts};
use crate::{Failure, planning, run};

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("length").required(true))]
pub struct Args {
    /// The ONNX model
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// A row per sample under each of the model's input names, and under `labels`
    #[arg(long, value_name = "DATA.safetensors")]
    data: PathBuf,
    /// The learning rate
    #[arg(long, value_name = "RATE", value_parser = recipe::non_negative)]
    lr: f32,
    /// Samples per step
    #[arg(long, value_name = "N")]
    batch: NonZeroUsize,
    /// Stop after this many steps, counting those in the checkpoint
    #[arg(long, value_name = "N", group = "length")]
    steps: Option<u64>,
    /// Stop after this many passes over the data, counting those in the checkpoint
    #[arg(long, value_name = "N", group = "length")]
    epochs: Option<u64>,
    #[command(flatten)]
    recipe: RecipeArgs,
    /// Take the rows in the file's order
    #[arg(long)]
    no_shuffle: bool,
    /// Chooses the shuffled order
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
    /// Skip an epoch's last batch if it is short
    #[arg(long)]
    drop_last: bool,
    /// Write the model with its trained weights
    #[arg(long, value_name = "OUT.onnx")]
    save: Option<PathBuf>,
    /// Resume from this file if it exists, and keep it up to date
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Write the checkpoint every N steps [default: every 30 seconds]
    #[arg(long, value_name = "N", requires = "checkpoint")]
    checkpoint_every: Option<NonZeroU64>,
    /// Write a Chrome trace of the last step
    #[arg(long, value_name = "OUT.json")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    dims: DimArgs,
    #[command(flatten)]
    machine: MachineArgs,
}

pub fn run(args: &Args, console: &Console) -> Result<(), Failure> {
    let mut options = args.machine.options();
    args.dims.apply(&mut options, true);
    options.training = Some(args.recipe.training(args.lr)?);
    let written = Vec::from_iter(args.save.iter().chain(&args.checkpoint).chain(&args.trace));
    let files = Vec::from_iter(
        written
            .iter()
            .copied()
            .chain([&args.data])
            .map(|path| resolved(path)),
    );
    if (1..files.len()).any(|index| files[..index].contains(&files[index])) {
        return Err(Failure::usage(
            "--data, --save, --checkpoint and --trace need different files",
        ));
    }
    let onnx = model::open(&args.model)?;
    let data = DataSet::open(&args.data, onnx.model())?;
    written
        .into_iter()
        .try_for_each(|path| model::check_writable(path))?;
    if args.drop_last && args.batch.get() > data.rows {
        let cause = format_args!(
            "--drop-last leaves no batch of {} in {} rows",
            args.batch, data.rows
        );
        return Err(Failure::in_file(&args.data, cause));
    }

    let (saved, position) = args.resume(data.rows)?;
    let first_step = saved.as_ref().map_or(0, Checkpoint::step);
    let batch = args.batch.get().min(data.rows);
    let order = Order::new(position, batch, args.drop_last);
    let steps = match args.epochs {
        Some(epochs) => order.steps_until(epochs),
        None => args.steps.unwrap_or(0).saturating_sub(first_step),
    };
    let short = order.short_batch(steps);
    args.check_batches(onnx.model(), batch, short)?;

    for (port, input) in onnx.model().inputs().iter().zip(&data.inputs) {
        options.input_shapes.insert(
            port.name().into(),
            data::batch_type(input, batch).dims().into(),
        );
    }
    let compiled = CompiledModel::new(onnx.model(), &options).map_err(model::blame(&args.model))?;
    if let (Some(saved), Some(path)) = (saved, &args.checkpoint) {
        saved
            .restore(&compiled)
            .map_err(|error| Failure::in_file(path, error))?;
    }
    let mut trainer = Trainer::new(args, &compiled, &data, order);
    let memory = trainer
        .prepare(batch, short)
        .map_err(model::blame(&args.model))?;
    let mut notes = trainer
        .execution
        .notes()
        .map_err(model::blame(&args.model))?
        .to_vec();
    notes.extend(data::ignored_weights(&args.data, onnx.model()));
    if let Err(failure) = trainer.train(steps) {
        return model::unless_changed(&args.model, &onnx, Err(failure));
    }
    let (losses, times) = trainer.finish()?;
    if let Some(path) = &args.save {
        // Saving copies the model's file, so its failure need not be the output's.
        if let Err(error) = onnx.save(path, &compiled) {
            return model::unless_changed(&args.model, &onnx, Err(Failure::in_file(path, error)));
        }
    }

    let mut summary = Summary::new(output::title(&args.model), &memory, &options);
    summary.times("step", times);
    summary.facts.notes = notes;
    describe(&mut summary.facts, first_step, &losses);
    summary.print(console)
}

/// One spelling of a file, which need not exist yet.
fn resolved(path: &Path) -> PathBuf {
    let in_folder = || {
        Some(
            Path::new(".")
                .join(path.parent()?)
                .canonicalize()
                .ok()?
                .join(path.file_name()?),
        )
    };
    path.canonicalize()
        .ok()
        .or_else(in_folder)
        .unwrap_or_else(|| path.into())
}

fn describe(facts: &mut Facts, first_step: u64, losses: &[f32]) {
    let resumed = match first_step {
        0 => String::new(),
        step => format!("after {} in the checkpoint", Count(step)),
    };
    let ending = if planning::interrupted() {
        "stopped by Ctrl-C "
    } else {
        ""
    };
    facts.row(
        "steps",
        Count(losses.len() as u64),
        format_args!("{ending}{resumed}"),
    );
    if let (Some(first), Some(last)) = (losses.first(), losses.last()) {
        facts.row(
            "loss",
            format_args!("{last:.4}"),
            format_args!("at the last step; {first:.4} at the first"),
        );
    }
    facts.fields["first_step"] = first_step.into();
    facts.fields["losses"] = losses.into();
    facts.fields["interrupted"] = planning::interrupted().into();
}

impl Args {
    /// The checkpoint, if there is one yet, and where in the data to go on.
    fn resume(&self, rows: usize) -> Result<(Option<Checkpoint>, Position), Failure> {
        let seed = (!self.no_shuffle).then_some(self.seed);
        let start = Position {
            rows,
            seed,
            epoch: 0,
            used: 0,
        };
        // An empty file, as `mktemp` leaves, holds nothing to resume or to lose.
        let written = |path: &&Path| path.metadata().is_ok_and(|file| file.len() > 0);
        let Some(path) = self.checkpoint.as_deref().filter(written) else {
            return Ok((None, start));
        };
        let saved = Checkpoint::open(path).map_err(|error| Failure::in_file(path, error))?;
        let position: Position = serde_json::from_str(saved.notes()).map_err(|_| {
            Failure::in_file(path, "the checkpoint was not written by `tenpool train`")
        })?;
        let difference = match position.seed {
            _ if position.rows != rows => {
                format!("a data set of {} rows, not {rows}", position.rows)
            }
            None if seed.is_some() => "--no-shuffle".into(),
            Some(other) if seed != Some(other) => format!("shuffling and --seed {other}"),
            _ => return Ok((Some(saved), position)),
        };
        Err(Failure::in_file(
            path,
            format_args!("the checkpoint was made with {difference}"),
        ))
    }

    fn check_batches(
        &self,
        model: &Model,
        batch: usize,
        short: Option<usize>,
    ) -> Result<(), Failure> {
        let Some(fixed) = data::fixed_batch(model) else {
            return Ok(());
        };
        let (rows, remedy) = match short {
            _ if batch != fixed => (batch, format!("--batch {fixed}")),
            Some(short) => (short, "--drop-last".into()),
            None => return Ok(()),
        };
        let cause = format_args!(
            "the model takes batches of exactly {fixed}, and would get one of {rows}; \
             pass {remedy}, or export it with a dynamic batch dimension"
        );
        Err(Failure::in_file(&self.model, cause))
    }
}

struct Trainer<'a> {
    args: &'a Args,
    compiled: &'a CompiledModel,
    data: &'a DataSet<'a>,
    execution: Execution<'static>,
    order: Order,
    /// The batch size that the bindings have.
    bound_rows: usize,
    trace: ChromeTrace,
    losses: Vec<f32>,
    times: Vec<f64>,
    /// The last step that was given a NaN or an infinity, and where in the data that is.
    suspect: Option<(u64, String)>,
}

impl<'a> Trainer<'a> {
    fn new(
        args: &'a Args,
        compiled: &'a CompiledModel,
        data: &'a DataSet<'a>,
        order: Order,
    ) -> Self {
        Self {
            args,
            compiled,
            data,
            execution: compiled.execution(),
            order,
            bound_rows: 0,
            trace: ChromeTrace::new(),
            losses: Vec::new(),
            times: Vec::new(),
            suspect: None,
        }
    }

    /// Compiles both batch sizes, so that the short one cannot fail a whole epoch from now.
    fn prepare(&mut self, batch: usize, short: Option<usize>) -> Result<MemoryReport, exec::Error> {
        for rows in short.into_iter().chain([batch]) {
            self.bind(rows)?;
            self.execution.prepare()?;
        }
        self.execution.memory().cloned()
    }

    fn bind(&mut self, rows: usize) -> Result<(), exec::Error> {
        if self.bound_rows == rows {
            return Ok(());
        }
        self.bound_rows = rows;
        for (index, input) in self.data.inputs.iter().enumerate() {
            let ty = data::batch_type(input, rows);
            self.execution.bind_input(index, Binding::zeroed(&ty)?)?;
        }
        let labels = Binding::zeroed(&data::batch_type(&self.data.labels, rows))?;
        self.execution.bind_labels(0, labels)
    }

    fn train(&mut self, steps: u64) -> Result<(), Failure> {
        let template = "{wide_bar} {human_pos}/{human_len}  {msg}  {eta} left";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::new(steps).with_style(style);
        bar.tick();
        let (mut rows, mut saved) = (Vec::new(), Instant::now());
        for left in (0..steps).rev().take_while(|_| !planning::interrupted()) {
            let epoch = self.order.position().epoch;
            self.order.next(&mut rows);
            let loss = self.step(&rows, left == 0)?;
            if !bar.is_hidden() {
                bar.set_message(format!("epoch {}  loss {loss:.4}", epoch.saturating_add(1)));
                bar.inc(1);
            }
            let due = match self.args.checkpoint_every {
                Some(every) => self.compiled.step() % every == 0,
                None => saved.elapsed() >= CHECKPOINT_INTERVAL,
            };
            if due && left > 0 {
                self.write_checkpoint()?;
                saved = Instant::now();
            }
        }
        Ok(())
    }

    fn step(&mut self, rows: &[usize], is_last: bool) -> Result<f32, Failure> {
        let (data, blame) = (self.data, model::blame(&self.args.model));
        self.bind(rows.len()).map_err(blame)?;
        let (execution, step) = (&mut self.execution, self.compiled.step());
        let ports = self
            .compiled
            .model()
            .inputs()
            .iter()
            .zip(&data.inputs)
            .enumerate();
        let inputs = ports.map(|(index, (port, input))| (Slot::Input(index), port.name(), input));
        for (slot, name, tensor) in inputs.chain([(Slot::Labels(0), data::LABELS, &data.labels)]) {
            let bytes = execution.bytes_mut(slot).map_err(blame)?;
            data.fill(tensor, rows, bytes)?;
            // Masks and missing values may be meant, so these are blamed only for a bad loss.
            if let Some(row) = data::first_unusable_row(tensor, bytes) {
                self.suspect = Some((step, format!("row {} of {name:?}", rows[row])));
            }
        }
        if is_last && self.args.trace.is_some() {
            execution
                .set_observer(Some(Box::new(self.trace.clone())))
                .map_err(blame)?;
        }
        self.times
            .push(run::timed(|| execution.train_step()).map_err(blame)?);
        let loss = execution.loss(0).map_err(blame)?;
        if !loss.is_finite() {
            return Err(self.explain(loss, step));
        }
        self.losses.push(loss);
        Ok(loss)
    }

    fn explain(&self, loss: f32, step: u64) -> Failure {
        let what = format!("the loss is {loss} at step {step}, so nothing more was saved");
        let Some((read_at, place)) = self.suspect.as_ref().filter(|(at, _)| at + 1 >= step) else {
            return Failure::bad_input(format_args!(
                "{what}, and a checkpoint of that step has diverged too; try a lower --lr or --clip-norm"
            ));
        };
        Failure::in_file(
            &self.args.data,
            format_args!(
                "{place} is not finite, and step {read_at} read it; {what}. A checkpoint from before step {read_at} ran is unharmed"
            ),
        )
    }

    /// A row that the loss ignores can spoil the weights and leave the loss finite.
    fn check_weights(&self) -> Result<(), Failure> {
        let Some((read_at, place)) = self
            .suspect
            .as_ref()
            .filter(|(at, _)| at + 1 == self.compiled.step())
        else {
            return Ok(());
        };
        for (index, (name, _)) in self.compiled.model().weights().iter().enumerate() {
            let weight = self
                .compiled
                .weight(index)
                .map_err(model::blame(&self.args.model))?;
            if weight
                .to_vec::<f32>()
                .is_ok_and(|values| values.iter().any(|value| value.is_nan()))
            {
                let cause = format_args!(
                    "{place} is not finite, and step {read_at} read it; weight {name:?} is now NaN, so nothing more was saved"
                );
                return Err(Failure::in_file(&self.args.data, cause));
            }
        }
        Ok(())
    }

    fn write_checkpoint(&self) -> Result<(), Failure> {
        self.check_weights()?;
        let Some(path) = &self.args.checkpoint else {
            return Ok(());
        };
        let notes = serde_json::json!(self.order.position()).to_string();
        checkpoint::save(path, self.compiled, &notes).map_err(|error| Failure::in_file(path, error))
    }

    /// Writes the checkpoint and the trace, and returns each step's loss and seconds.
    fn finish(self) -> Result<(Vec<f32>, Vec<f64>), Failure> {
        self.write_checkpoint()?;
        if let Some(path) = &self.args.trace {
            model::write_trace(path, &self.trace)?;
        }
        Ok((self.losses, self.times))
    }
}
