//! The lengths and ranges of a model's symbolic dimensions.

use tenpool::exec::Options;

#[derive(Clone, Copy)]
enum Extent {
    Length(usize),
    Range(usize, usize),
}

#[derive(clap::Args)]
pub struct DimArgs {
    /// A symbolic dimension's length, or the range that it stays within, ends included; may be repeated
    #[arg(long = "dim", value_name = "NAME=N|NAME=A..B", value_parser = dimension)]
    dims: Vec<(String, Extent)>,
}

fn dimension(text: &str) -> Result<(String, Extent), &'static str> {
    let number = |text: &str| text.trim().parse().ok();
    let parsed = text
        .replace("..=", "..")
        .rsplit_once('=')
        .and_then(|(name, lengths)| {
            let extent = match lengths.split_once("..") {
                Some((least, most)) => Extent::Range(number(least)?, number(most)?),
                None => Extent::Length(number(lengths)?),
            };
            Some((name.to_owned(), extent))
        });
    match parsed {
        Some((_, Extent::Range(least, most))) if least > most => {
            Err("the range ends before it starts")
        }
        parsed => parsed
            .ok_or("expected a name and a length or a range, such as batch=32 or length=1..512"),
    }
}

impl DimArgs {
    pub fn is_empty(&self) -> bool {
        self.dims.is_empty()
    }

    /// If the inputs will have shapes of their own, a length is a range that holds no other.
    pub fn apply(&self, options: &mut Options, has_inputs: bool) {
        for (name, extent) in self.dims.iter().cloned() {
            options.dims.remove(&name);
            options.ranges.remove(&name);
            match extent {
                Extent::Length(length) if !has_inputs => _ = options.dims.insert(name, length),
                Extent::Length(length) => _ = options.ranges.insert(name, length..=length),
                Extent::Range(least, most) => _ = options.ranges.insert(name, least..=most),
            }
        }
    }
}
