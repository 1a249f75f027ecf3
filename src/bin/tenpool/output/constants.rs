//! A plan as constants in C or Rust, for firmware that plans nothing at run time.

use crate::input::has_extension;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use tenpool::formats::NamedProblem;
use tenpool::planners::VerifiedPlan;

/// The most characters of a name that go into an identifier.
const LONGEST_WORD: usize = 80;
/// The most characters of a name that are quoted in a comment.
const LONGEST_QUOTE: usize = 200;
const RUST_ATTRIBUTE: &str = "#[allow(dead_code, missing_docs, clippy::large_const_arrays)]";

pub enum Language {
    /// C has no modules, so the file's name starts every identifier.
    C {
        prefix: String,
    },
    Rust,
}

/// The name's ASCII letters and digits in capitals, with one `_` for each run of anything else.
fn word(name: &str) -> String {
    let parts = name.split(|c: char| !c.is_ascii_alphanumeric());
    let mut word = Vec::from_iter(parts.filter(|part| !part.is_empty())).join("_");
    word.truncate(LONGEST_WORD);
    word.trim_end_matches('_').to_ascii_uppercase()
}

/// A distinct word for each name. Names that would share one all get their index appended, so that
/// none passes for another.
fn distinct_words<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let words = Vec::from_iter(names.map(word));
    let mut counts = HashMap::<&str, usize>::new();
    for word in &words {
        *counts.entry(word).or_default() += 1;
    }
    let mut taken = HashSet::new();
    let distinct = words.iter().enumerate().map(|(index, word)| {
        let mut own = word.clone();
        if word.is_empty() || counts[own.as_str()] > 1 {
            while own.is_empty() || counts.contains_key(own.as_str()) || !taken.insert(own.clone())
            {
                own = format!("{own}_{index}").trim_start_matches('_').into();
            }
        }
        own
    });
    distinct.collect()
}

/// Printable ASCII that ends in a quote, so that it can neither end its `//` comment nor continue it.
fn quoted(name: &str) -> String {
    let shown = name
        .chars()
        .take(LONGEST_QUOTE)
        .flat_map(char::escape_default);
    let more = name.chars().nth(LONGEST_QUOTE).map_or("", |_| "...");
    format!("\"{}{more}\"", String::from_iter(shown))
}

impl Language {
    pub fn of_path(path: &Path) -> Option<Self> {
        if has_extension(path, "rs") {
            return Some(Self::Rust);
        }
        let stem = word(&path.file_stem()?.to_string_lossy());
        let is_usable = stem.starts_with(|c: char| c.is_ascii_alphabetic()) && stem != "TENPOOL";
        let prefix = if is_usable {
            stem
        } else {
            word(&format!("PLAN_{stem}"))
        };
        (has_extension(path, "h") || has_extension(path, "hpp")).then_some(Self::C { prefix })
    }

    fn number(&self, out: &mut dyn Write, name: impl Display, value: u64) -> io::Result<()> {
        match self {
            Self::C { prefix } => writeln!(out, "#define {prefix}_{name} {value}u"),
            Self::Rust => writeln!(out, "{RUST_ATTRIBUTE}\npub const {name}: usize = {value};"),
        }
    }

    fn list(&self, out: &mut dyn Write, name: &str, values: &[u64]) -> io::Result<()> {
        let (unit, line_end, close) = match self {
            // C allows no empty initializer.
            Self::C { prefix } if values.is_empty() => {
                return writeln!(out, "#define {prefix}_{name} {{0u}}");
            }
            Self::C { prefix } => {
                write!(out, "#define {prefix}_{name} {{")?;
                ("u", " \\", "}")
            }
            Self::Rust => {
                write!(
                    out,
                    "{RUST_ATTRIBUTE}\npub const {name}: [usize; {}] = [",
                    values.len()
                )?;
                ("", "", "];")
            }
        };
        for row in values.chunks(8) {
            write!(out, "{line_end}\n   ")?;
            row.iter()
                .try_for_each(|value| write!(out, " {value}{unit},"))?;
        }
        writeln!(out, "{line_end}\n{close}")
    }

    pub fn write(
        &self,
        out: &mut dyn Write,
        named: &NamedProblem,
        plan: &VerifiedPlan,
    ) -> io::Result<()> {
        let (buffers, memories) = (named.problem().buffers(), named.memory_names());
        let indices = 0..buffers.len();
        writeln!(
            out,
            "// A verified memory plan, written by `tenpool plan`. Sizes and offsets are in bytes."
        )?;
        writeln!(
            out,
            "// The arena holds the buffers below and nothing else."
        )?;
        if let Self::C { prefix } = self {
            writeln!(out, "#ifndef {prefix}_INCLUDED\n#define {prefix}_INCLUDED")?;
        }
        writeln!(out)?;
        // An address can only be aligned to a power of two.
        let alignments = buffers
            .iter()
            .map(|buffer| 1 << buffer.alignment().trailing_zeros());
        self.number(out, "ARENA_BYTES", plan.arena_bytes())?;
        self.number(out, "ARENA_ALIGNMENT", alignments.max().unwrap_or(1))?;
        self.number(out, "BUFFER_COUNT", buffers.len() as u64)?;
        let several = memories.len() > 1;
        let words = distinct_words(memories.iter().map(String::as_str));
        for (index, word) in words.iter().enumerate().filter(|_| several) {
            writeln!(out, "\n// Memory {index}, {}", quoted(&memories[index]))?;
            self.number(
                out,
                format_args!("ARENA_BYTES_{word}"),
                plan.memory_bytes()[index],
            )?;
        }

        let sizes = Vec::from_iter(buffers.iter().map(|buffer| buffer.size()));
        let homes = Vec::from_iter(indices.clone().map(|index| plan.memory(index) as u64));
        let columns = [
            ("OFFSET", "OFFSETS", plan.offsets()),
            ("SIZE", "SIZES", &sizes),
            ("MEMORY", "MEMORIES", &homes),
        ];
        let columns = &columns[..if several { 3 } else { 2 }];
        for (index, word) in distinct_words(indices.map(|index| named.name(index)))
            .iter()
            .enumerate()
        {
            writeln!(out, "\n// Buffer {index}, {}", quoted(named.name(index)))?;
            for (one, _, values) in columns {
                self.number(out, format_args!("{one}_{word}"), values[index])?;
            }
        }
        writeln!(out, "\n// The same, by the number of the buffer.")?;
        for (_, all, values) in columns {
            self.list(out, all, values)?;
        }
        match self {
            // ISO C wants a declaration in every file that is compiled, even in this one alone.
            Self::C { prefix } => writeln!(out, "\nstruct {prefix}_unused;\n\n#endif"),
            Self::Rust => Ok(()),
        }
    }
}
