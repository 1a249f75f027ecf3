//! Running the `tenpool` binary in a folder of its own.

use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tenpool::formats::onnx;
use tenpool::formats::safetensors::{self, TensorFile};
use tenpool::graph::TensorType;
use tenpool::tensor::Element;

use crate::reference::{Weights, initial_weights};
use crate::sample;

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    /// A word that starts with `@` names a file under `tests/models/data`.
    pub fn command(&self, line: &str) -> Command {
        let words = line.split_whitespace();
        let mut command = Command::new(env!("CARGO_BIN_EXE_tenpool"));
        command.args(words.map(|word| word.strip_prefix('@').map_or(word.into(), sample)));
        command.current_dir(&self.0);
        command
    }

    #[track_caller]
    pub fn expect(&self, status: i32, line: &str) -> Output {
        let output = self.command(line).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{line}\n{errors}");
        assert_eq!(errors.is_empty(), status == 0, "{line}\n{errors}");
        output
    }

    #[track_caller]
    pub fn text(&self, line: &str) -> String {
        String::from_utf8(self.expect(0, line).stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json"))).unwrap()
    }

    #[track_caller]
    pub fn losses(&self, line: &str) -> Vec<f32> {
        serde_json::from_value(self.json(line)["losses"].take()).unwrap()
    }

    #[track_caller]
    pub fn refuses(&self, status: i32, line: &str, cause: &str) {
        let errors = String::from_utf8(self.expect(status, line).stderr).unwrap();
        assert!(errors.contains(cause), "{line}\n{errors} lacks {cause}");
    }

    pub fn weights(&self, name: &str) -> Weights {
        initial_weights(&onnx::load(self.path(name)).unwrap())
    }

    pub fn write_tensors(&self, name: &str, tensors: &[(&str, TensorType, &[u8])]) {
        safetensors::write(self.path(name), tensors).unwrap();
    }
}

pub fn values<T: Element>(path: PathBuf, name: &str) -> Vec<T> {
    TensorFile::open(path)
        .unwrap()
        .tensor(name)
        .unwrap()
        .to_vec()
        .unwrap()
}

pub fn entry<'a, T: Element>(
    name: &'a str,
    dims: &[usize],
    values: &'a [T],
) -> (&'a str, TensorType, &'a [u8]) {
    (
        name,
        TensorType::new(T::TYPE, dims).unwrap(),
        bytemuck::cast_slice(values),
    )
}
