//! From the frames of an allocation to the user's line, and a short stack around it.

use super::pickle::{Pickle, Value};
use crate::formats::origins::title;
use crate::formats::text::printable;
use crate::formats::{FormatError, NamedProblem};
use std::collections::HashMap;

/// How many of the user's frames a stack keeps.
const MOST_OWN_FRAMES: usize = 6;
const MAX_PATH_BYTES: usize = 1024;
const HOW_TO_RECORD: &str = "the snapshot has no Python stacks, so no line can be named; record it with torch.cuda.memory._record_memory_history(context=\"all\", stacks=\"python\")";

/// Whose code a file is, from the most telling to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    User,
    /// Laid out like PyTorch's source tree, which it is unless PyTorch is installed elsewhere.
    Checkout,
    Package,
    Torch,
    /// The standard library, or generated code.
    Python,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Frame<'a> {
    path: &'a str,
    line: i128,
    function: &'a [u8],
}

/// Each buffer's line and stack. Pickles share objects, so each list and path is examined once.
#[derive(Default)]
pub(super) struct Stacks<'a> {
    owners: HashMap<Value, Option<(&'a str, Owner)>>,
    by_list: HashMap<Value, usize>,
    by_frames: HashMap<Vec<Frame<'a>>, usize>,
    /// The frames kept, and which of them is the buffer's line.
    distinct: Vec<(Vec<(Frame<'a>, Owner)>, usize)>,
    stack_of: Vec<usize>,
}

impl<'a> Stacks<'a> {
    /// Takes the frames of the next buffer.
    pub(super) fn push(&mut self, pickle: &Pickle<'a>, frames: Value) -> Result<(), FormatError> {
        self.by_list.try_reserve(1)?;
        self.by_frames.try_reserve(1)?;
        self.distinct.try_reserve(1)?;
        self.stack_of.try_reserve(1)?;
        let mut index = self.by_list.get(&frames).copied();
        if index.is_none() {
            let (kept, line) = shortened(self.python_frames(pickle, frames));
            let key = kept.iter().map(|&(frame, _)| frame).collect();
            index = Some(*self.by_frames.entry(key).or_insert_with(|| {
                self.distinct.push((kept, line));
                self.distinct.len() - 1
            }));
            self.by_list.extend(index.map(|index| (frames, index)));
        }
        self.stack_of.extend(index);
        Ok(())
    }

    fn python_frames(&mut self, pickle: &Pickle<'a>, frames: Value) -> Vec<(Frame<'a>, Owner)> {
        let frames = pickle.list(frames).unwrap_or_default().iter();
        let python = frames.filter_map(|&frame| {
            let &[file, line, function, ..] = pickle.dict(frame)?;
            let (path, owner) = (*self.owners.entry(file).or_insert_with(|| {
                let path = pickle
                    .text(file)
                    .filter(|path| path.len() <= MAX_PATH_BYTES)?;
                let path = str::from_utf8(path).ok()?;
                is_python(path).then(|| (path, owner(path)))
            }))?;
            let (line, function) = (pickle.integer(line)?, pickle.text(function)?);
            let function = &function[..function.len().min(256)];
            // `python -c` has no file; other code of that name is generated.
            let is_command = path == "<string>" && function == b"<module>";
            let owner = if is_command { Owner::User } else { owner };
            let is_native = !path.ends_with(".py") && (line == 0 || function.contains(&b':'));
            (!is_native).then_some((
                Frame {
                    path,
                    line,
                    function,
                },
                owner,
            ))
        });
        python.collect()
    }

    /// Gives `named` the lines as a column, and the stacks.
    pub(super) fn finish(self, named: &mut NamedProblem) -> Result<(), FormatError> {
        let chosen = || self.distinct.iter().map(|(kept, line)| kept.get(*line));
        if chosen().all(|frame| frame.is_none()) {
            named.remarks.push(HOW_TO_RECORD.to_owned());
            return Ok(());
        }
        // A file goes by its name, with as many folders as tell it from the others.
        let mut files = HashMap::<&str, Option<&str>>::new();
        for (frame, _) in chosen().flatten() {
            for ending in (1..=3).map(|parts| tail(frame.path, parts)) {
                let only = files.entry(ending).or_insert(Some(frame.path));
                *only = only.filter(|&path| path == frame.path);
            }
        }
        let line = |(frame, _): &(Frame<'_>, Owner)| {
            let is_cell = tail(frame.path, 2).starts_with("ipykernel_");
            let mut endings = (1 + usize::from(is_cell)..=3).map(|parts| tail(frame.path, parts));
            frame.shown(
                endings
                    .find(|ending| files[ending].is_some())
                    .unwrap_or(frame.path),
            )
        };
        let lines = Vec::from_iter(chosen().map(|frame| frame.map(line).unwrap_or_default()));
        named.add_column(
            title::SOURCE,
            self.stack_of.iter().map(|&stack| &lines[stack]),
        )?;
        let shown = |(frame, _): &(Frame<'_>, Owner)| {
            let installed = frame.path.rsplit_once("-packages");
            frame.shown(installed.map_or(frame.path, |(_, rest)| rest.trim_start_matches(is_slash)))
        };
        let stacks = self
            .distinct
            .iter()
            .map(|(kept, _)| kept.iter().map(shown).collect());
        (named.origins.stacks, named.origins.stack_of) = (stacks.collect(), self.stack_of);
        Ok(())
    }
}

impl Frame<'_> {
    /// A long `file` loses its start, which says least.
    fn shown(&self, file: &str) -> String {
        let fitting = (1..=16)
            .rev()
            .map(|parts| tail(file, parts))
            .find(|end| end.len() <= 100);
        let file = printable(fitting.unwrap_or(tail(file, 1)), 100);
        let function = printable(&String::from_utf8_lossy(self.function), 60);
        format!("{file}:{} {function}", self.line)
    }
}

/// Keeps the innermost frame, the innermost of another package than PyTorch, and the user's.
/// Also tells which of them is the most telling.
fn shortened(mut frames: Vec<(Frame<'_>, Owner)>) -> (Vec<(Frame<'_>, Owner)>, usize) {
    let is_installed = frames.iter().any(|&(_, owner)| owner == Owner::Torch);
    for (_, owner) in frames
        .iter_mut()
        .filter(|(_, owner)| *owner == Owner::Checkout)
    {
        *owner = if is_installed {
            Owner::User
        } else {
            Owner::Torch
        };
    }
    let best = frames.iter().map(|&(_, owner)| owner).min();
    let (mut seen, mut is_first) = ([0; Owner::Python as usize + 1], true);
    frames.retain(|&(_, owner)| {
        let most = match owner {
            Owner::User => MOST_OWN_FRAMES,
            _ => usize::from(owner == Owner::Package || Some(owner) == best),
        };
        seen[owner as usize] += 1;
        std::mem::take(&mut is_first) || seen[owner as usize] <= most
    });
    frames.shrink_to_fit();
    let line = frames.iter().position(|&(_, owner)| Some(owner) == best);
    (frames, line.unwrap_or(0))
}

fn is_slash(c: char) -> bool {
    matches!(c, '/' | '\\')
}

/// The last `parts` of a path.
fn tail(path: &str, parts: usize) -> &str {
    let slash = path.rmatch_indices(is_slash).nth(parts - 1);
    slash.map_or(path, |(at, _)| &path[at + 1..])
}

/// Stacks may hold C++ frames too. A cell's name is in angle brackets, and a script's, like that
/// of a standard C++ header, may have no extension.
fn is_python(path: &str) -> bool {
    match tail(path, 1).rsplit_once('.') {
        _ if path.starts_with('<') => path != "<unknown>",
        Some((_, extension)) => ["py", "pyw", "ipy", "ipynb"].contains(&extension),
        None => !["", "??"].contains(&path) && !path.contains("/include/"),
    }
}

fn owner(path: &str) -> Owner {
    const GENERATED: [&str; 3] = ["<frozen ", "<eval_with_key>", "<string>"];
    const TORCH_PARTS: [&str; 9] = [
        "nn",
        "autograd",
        "optim",
        "utils",
        "cuda",
        "amp",
        "distributed",
        "fx",
        "functional.py",
    ];
    let parts = Vec::from_iter(path.split(is_slash));
    let pairs = || parts.windows(2).map(|pair| (pair[0], pair[1]));
    let installed = pairs().find(|(folder, _)| ["site-packages", "dist-packages"].contains(folder));
    let is_library = |(folder, next): (&str, &str)| {
        let windows_root = folder.starts_with("Python3") || folder.contains("conda");
        (folder.starts_with("lib") && next.starts_with("python3"))
            || (windows_root && next == "Lib")
    };
    let is_torch = |(folder, next): (&str, &str)| {
        folder == "torch" && (next.starts_with('_') || TORCH_PARTS.contains(&next))
    };
    match installed {
        Some((_, "torch")) => Owner::Torch,
        Some(_) => Owner::Package,
        None if GENERATED.iter().any(|start| path.starts_with(start))
            || pairs().any(|pair| is_library(pair) || pair.0.starts_with("torchinductor_"))
            || parts
                .windows(3)
                .any(|three| three[0] == "envs" && three[2] == "Lib") =>
        {
            Owner::Python
        }
        None if pairs().any(is_torch) => Owner::Checkout,
        None => Owner::User,
    }
}
