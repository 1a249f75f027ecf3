//! A training run's weights, optimiser moments and step, from which it resumes exactly.
//!
//! A checkpoint is a safetensors file. Its metadata entry `tenpool` is a JSON object with
//! `version`, `step`, `optimizer` and `notes`, and its last tensor, `tenpool.crc32`, is the CRC-32
//! of every byte before it. Reading and writing stream, so neither holds a copy of the weights.
//!
//! Large weights that are not trained stay in the model's file. A checkpoint that leaves any out is
//! of version 2, and its `omitted` has the CRC-32 of each, by which another model is refused.
//!
//! ```
//! use tenpool::exec::{CompiledModel, Loss, Optimizer, Options, Training};
//! use tenpool::formats::checkpoint::{self, Checkpoint};
//!
//! let model = tenpool::formats::onnx::load("tests/models/data/lenet.onnx")?;
//! let mut options = Options::default();
//! options.training = Some(Training::new(Loss::CrossEntropy, Optimizer::adam(0.001)));
//! let compiled = CompiledModel::new(&model, &options)?;
//!
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("run.checkpoint");
//! checkpoint::save(&path, &compiled, "epoch 0")?;
//! let saved = Checkpoint::open(&path)?;
//! saved.restore(&compiled)?;
//! assert_eq!(saved.notes(), "epoch 0");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::safetensors::{self, TensorFile};
use super::seekable::in_chunks;
use super::{FormatError, FormatErrorKind, write_atomically};
use crate::arena::Store;
use crate::exec::state::Entry;
use crate::exec::{self, CompiledModel};
use crate::graph::{Constant, TensorType};
use crate::tensor::ElementType;

const WHOLE_VERSION: u64 = 1;
const OMITTING_VERSION: u64 = 2;
/// Smaller weights are saved even if they are not trained.
const LARGEST_ALWAYS_SAVED: usize = 4 << 10;
const METADATA_KEY: &str = "tenpool";
const CHECKSUM: &str = "tenpool.crc32";
/// Far beyond any real run, and leaves the step counter room to grow.
const MAX_STEP: u64 = 1 << 53;

#[derive(Debug, Serialize, Deserialize)]
struct Header {
    version: u64,
    step: u64,
    optimizer: String,
    notes: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    omitted: BTreeMap<String, u32>,
}

/// Of a weight's shape, then its bytes.
fn fingerprint(weight: &Constant) -> Result<u32, FormatError> {
    let mut checksum = crc32fast::Hasher::new();
    weight
        .tensor_type()
        .dims()
        .iter()
        .for_each(|&dim| checksum.update(&(dim as u64).to_le_bytes()));
    in_chunks(weight.tensor_type().bytes() as u64, |at, chunk| {
        Ok(weight
            .read_at(at as usize, chunk)
            .map(|()| checksum.update(chunk))?)
    })?;
    Ok(checksum.finalize())
}

/// Writes `model`'s state between two steps to `path`, whole or not at all.
///
/// `notes` is the caller's own, such as its place in the data set.
pub fn save(path: impl AsRef<Path>, model: &CompiledModel, notes: &str) -> Result<(), FormatError> {
    let state = model.lock_state()?;
    let all: Vec<Entry> = state.entries().collect();
    let (mut entries, mut names, mut omitted) = (Vec::new(), Vec::new(), BTreeMap::new());
    for (name, entry) in self::names(model, &all).into_iter().zip(all) {
        if state.is_original(&entry)
            && (entry.ty.bytes() > LARGEST_ALWAYS_SAVED || entry.ty.element().is_quantized())
        {
            omitted.insert(name, fingerprint(&model.model().weights()[entry.weight].1)?);
        } else {
            names.push(name);
            entries.push(entry);
        }
    }
    let header = Header {
        version: if omitted.is_empty() {
            WHOLE_VERSION
        } else {
            OMITTING_VERSION
        },
        omitted,
        step: state.step,
        optimizer: model.training()?.optimizer.name().into(),
        notes: notes.into(),
    };
    let header = serde_json::to_string(&header).map_err(FormatError::malformed)?;
    let checksum_type = TensorType::new(ElementType::U8, &[4])?;
    let tensors = names
        .iter()
        .map(String::as_str)
        .zip(entries.iter().map(|entry| &entry.ty));
    let metadata = [(METADATA_KEY.into(), header)].into();
    let front = safetensors::header(tensors.chain([(CHECKSUM, &checksum_type)]), Some(metadata))?;
    write_atomically(path.as_ref(), |out: &mut dyn Write| {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&front);
        out.write_all(&front)?;
        for entry in &entries {
            in_chunks(entry.ty.bytes() as u64, |at, chunk| {
                state.read(entry, at as usize, chunk)?;
                checksum.update(chunk);
                Ok(out.write_all(chunk)?)
            })?;
        }
        Ok(out.write_all(&checksum.finalize().to_le_bytes())?)
    })
}

/// A checkpoint file that has been found whole.
#[derive(Debug)]
pub struct Checkpoint {
    tensors: TensorFile,
    header: Header,
}

impl Checkpoint {
    /// Opens `path`, and checks its version and its checksum.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FormatError> {
        let tensors = TensorFile::open(path).map_err(|error| match error.kind() {
            FormatErrorKind::Malformed => error.about("not a whole checkpoint"),
            _ => error,
        })?;
        let header = read_header(&tensors)?;
        let stated = tensors.tensor(CHECKSUM)?.to_vec::<u8>()?;
        let mut checksum = crc32fast::Hasher::new();
        in_chunks(tensors.length - 4, |at, chunk| {
            Store::read(&*tensors.file, at, chunk)?;
            checksum.update(chunk);
            Ok(())
        })?;
        if stated != checksum.finalize().to_le_bytes() {
            return Err(FormatError::malformed(
                "the checkpoint is damaged: its checksum is wrong",
            ));
        }
        Ok(Self { tensors, header })
    }

    /// The number of training steps that had been taken.
    pub fn step(&self) -> u64 {
        self.header.step
    }

    /// The notes that were given to [`save`].
    pub fn notes(&self) -> &str {
        &self.header.notes
    }

    /// Gives `model` this state. If the optimiser, or any tensor's name, type or shape differs,
    /// it fails and `model` is unchanged. The learning rate is not part of the state.
    pub fn restore(&self, model: &CompiledModel) -> Result<(), FormatError> {
        let mut state = model.lock_state()?;
        let (saved, wanted) = (&self.header.optimizer, model.training()?.optimizer.name());
        if saved != wanted {
            return Err(mismatch(format!(
                "its optimiser is {saved:?}, not {wanted:?}"
            )));
        }
        let entries = state.entries().collect::<Vec<_>>();
        let names = names(model, &entries);
        let mut sources = Vec::new();
        for (name, entry) in names.iter().zip(&entries) {
            if let Some(&saved) = self
                .header
                .omitted
                .get(name)
                .filter(|_| entry.moment.is_none())
            {
                let original = &model.model().weights()[entry.weight].1;
                if fingerprint(original)? != saved {
                    return Err(mismatch(format!(
                        "it was trained with another {name:?}, which it does not hold"
                    )));
                }
                sources.push((!state.is_original(entry)).then(|| original.clone()));
                continue;
            }
            let source = self.tensors.tensor(name);
            let source = source.map_err(|_| mismatch(format!("it lacks {name:?}")))?;
            if *source.tensor_type() != entry.ty {
                let (saved, wanted) = (source.tensor_type(), &entry.ty);
                return Err(mismatch(format!("its {name:?} is {saved}, not {wanted}")));
            }
            sources.push(Some(source.into_constant()));
        }
        let used: HashSet<&str> = names.iter().map(String::as_str).chain([CHECKSUM]).collect();
        if let Some(extra) = self
            .tensors
            .names()
            .iter()
            .chain(self.header.omitted.keys())
            .find(|name| !used.contains(&name[..]))
        {
            return Err(mismatch(format!("it also has {extra:?}")));
        }
        for (entry, source) in entries
            .iter()
            .zip(sources)
            .filter_map(|(entry, source)| Some((entry, source?)))
        {
            in_chunks(entry.ty.bytes() as u64, |at, chunk| {
                source.read_at(at as usize, chunk)?;
                Ok(state.write(entry, at as usize, chunk)?)
            })?;
        }
        state.step = self.header.step;
        Ok(())
    }
}

fn read_header(tensors: &TensorFile) -> Result<Header, FormatError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let text = tensors
        .header
        .metadata()
        .as_ref()
        .and_then(|all| all.get(METADATA_KEY));
    let text =
        text.ok_or_else(|| FormatError::malformed("a safetensors file, but no checkpoint"))?;
    let damaged = |error| FormatError::malformed(error).about("the checkpoint's metadata");
    let Versioned { version } = serde_json::from_str(text).map_err(damaged)?;
    if !(WHOLE_VERSION..=OMITTING_VERSION).contains(&version) {
        let message = format!(
            "checkpoint version {version} is not supported, only {WHOLE_VERSION} and {OMITTING_VERSION}"
        );
        return Err(FormatError::unsupported(message));
    }
    let header: Header = serde_json::from_str(text).map_err(damaged)?;
    if header.step > MAX_STEP {
        return Err(FormatError::over_limit(MAX_STEP, "steps"));
    }
    Ok(header)
}

/// A name for each entry. They are made distinct, since weights of different branches may share one.
fn names(model: &CompiledModel, entries: &[Entry]) -> Vec<String> {
    let mut taken = HashSet::from([CHECKSUM.to_owned(), safetensors::RESERVED_NAME.to_owned()]);
    let unique = |(index, entry): (usize, &Entry)| {
        let mut name = model.model().weights()[entry.weight].0.clone();
        if let Some(moment) = entry.moment {
            name += &format!(".moment{}", moment + 1);
        }
        while !taken.insert(name.clone()) {
            name = format!("{name}#{index}");
        }
        name
    };
    entries.iter().enumerate().map(unique).collect()
}

fn mismatch(how: String) -> FormatError {
    FormatError::malformed(format!(
        "the checkpoint is of another model or training setup: {how}"
    ))
}

impl From<exec::Error> for FormatError {
    fn from(error: exec::Error) -> Self {
        match error {
            exec::Error::Io { .. } | exec::Error::Pool(_) | exec::Error::TemporaryFile(_) => {
                Self::new(FormatErrorKind::Io, error)
            }
            _ => Self::unsupported(error),
        }
    }
}
