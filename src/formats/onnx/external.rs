//! Tensor data in files beside the model.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::{Result, proto};
use crate::formats::atomic::is_blob;
use crate::formats::{FormatError, seekable};
use crate::graph::{Constant, FileRange, TensorType};

/// A model with a file per tensor would pass the usual limit of 1,024 open files. Beyond this
/// many, a file that holds one tensor is read at once and closed.
const KEPT_OPEN: usize = 512;

/// The folder that a model's external data may not leave.
pub(super) struct Folder {
    named: PathBuf,
    /// Where the model really is, if it is a link.
    real: PathBuf,
    open: HashMap<PathBuf, (Arc<File>, u64)>,
    closed: HashSet<PathBuf>,
}

impl Folder {
    pub(super) fn of(model: &Path) -> Result<Self> {
        let parent = |mut path: PathBuf| {
            path.pop();
            path
        };
        Ok(Self {
            named: fs::canonicalize(parent(std::path::absolute(model)?))?,
            real: parent(fs::canonicalize(model)?),
            open: HashMap::new(),
            closed: HashSet::new(),
        })
    }

    pub(super) fn constant(&mut self, ty: TensorType, keys: &[proto::Entry]) -> Result<Constant> {
        let value = |key: &str| {
            keys.iter()
                .rfind(|entry| entry.key == key)
                .map(|e| &e.value)
        };
        let number = |key: &str| {
            let parsed = value(key).map(|text| text.parse::<u64>()).transpose();
            parsed.map_err(|error| FormatError::malformed(format!("external {key}: {error}")))
        };
        let location = value("location")
            .ok_or_else(|| FormatError::malformed("its external data has no location"))?;
        let (offset, length) = (number("offset")?.unwrap_or(0), number("length")?);
        self.range(ty, location, offset, length)
            .map_err(|error| error.about(&format!("external data {location:?}")))
    }

    fn range(
        &mut self,
        ty: TensorType,
        location: &str,
        offset: u64,
        length: Option<u64>,
    ) -> Result<Constant> {
        let path = self.resolve(Path::new(location))?;
        let known = self.open.get(&path).cloned();
        let (file, size) = known.clone().map_or_else(|| seekable::open(&path), Ok)?;
        let (needed, left) = (ty.bytes() as u64, size.saturating_sub(offset));
        let given = length.filter(|&length| length != 0).unwrap_or(needed);
        if given != needed || left < needed {
            return Err(FormatError::malformed(format!(
                "{ty} needs {needed} bytes at offset {offset}, but has {}",
                given.min(left)
            )));
        }
        let range = FileRange {
            file: Arc::clone(&file),
            offset,
        };
        let constant = Constant::in_file(ty, range);
        if known.is_none() && self.open.len() >= KEPT_OPEN && self.closed.insert(path.clone()) {
            return Ok(constant.load()?);
        }
        self.open.insert(path, (file, size));
        Ok(constant)
    }

    fn resolve(&self, location: &Path) -> Result<PathBuf> {
        let downward = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if location.components().all(downward) {
            let path = fs::canonicalize(self.named.join(location))?;
            if path.starts_with(&self.named)
                || path.parent() == Some(&self.real)
                || self.is_in_same_cache(&path)
            {
                return Ok(path);
            }
        }
        Err(FormatError::malformed("it leaves the model's folder"))
    }

    /// Hugging Face's cache has a model at `CACHE/models--NAME/snapshots/...`, as links to blobs in
    /// that repository's `blobs` or the whole cache's. Where the model stands decides which
    /// folders these are, so its files cannot name others.
    fn is_in_same_cache(&self, file: &Path) -> bool {
        let snapshots = self.named.ancestors();
        let snapshots = snapshots.filter(|folder| folder.ends_with("snapshots"));
        let repositories = snapshots.filter_map(Path::parent).filter(|folder| {
            let name = folder.file_name().and_then(|name| name.to_str());
            name.is_some_and(|name| name.contains("--"))
        });
        let mut owners = repositories.flat_map(|repository| repository.ancestors().take(2));
        is_blob(file) && owners.any(|owner| file.starts_with(owner.join("blobs")))
    }
}
