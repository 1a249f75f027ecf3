//! `--budget` and `--allow`, for each kind of model.

use crate::{Failure, values};
use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Way {
    /// ONNX: drop activations and compute them again
    Recompute,
    /// ONNX: move tensors to a temporary file, and stream weights
    Swap,
    /// ONNX: run the batch in parts, where its samples are independent
    Microbatch,
    /// TFLite: run operators in another order
    Reorder,
    /// TFLite: let tensors share bytes, as --in-place does
    InPlace,
    /// TFLite: run layers in bands of rows
    Rows,
    /// TFLite: run layers in bands of channels, which stores their weights again
    Channels,
    /// None of these
    None,
}

impl Way {
    /// The extension of the models that it is for.
    fn extension(self) -> Option<&'static str> {
        match self {
            Self::Recompute | Self::Swap | Self::Microbatch => Some("onnx"),
            Self::Reorder | Self::InPlace | Self::Rows | Self::Channels => Some("tflite"),
            Self::None => None,
        }
    }

    /// Restricts `--allow` for a command that takes only ONNX models.
    #[cfg(feature = "exec")]
    pub fn for_onnx(allow: clap::Arg) -> clap::Arg {
        use clap::builder::{PossibleValuesParser, TypedValueParser};
        let ways = Self::value_variants()
            .iter()
            .filter(|way| way.extension() != Some("tflite"));
        let names = PossibleValuesParser::new(ways.filter_map(Self::to_possible_value));
        allow.value_parser(names.try_map(|name| Self::from_str(&name, true)))
    }
}

/// The memory that a model may use.
#[derive(clap::Args)]
pub struct BudgetArgs {
    /// The most memory: for an ONNX model's tensors, weights included, or for a TFLite model's
    /// whole tensor arena
    #[arg(long, value_name = "BYTES", value_parser = values::bytes)]
    pub budget: Option<u64>,
    /// What may be done to meet the budget [default: everything]
    #[arg(
        long,
        value_enum,
        value_name = "WAYS",
        value_delimiter = ',',
        ignore_case = true
    )]
    allow: Vec<Way>,
}

impl BudgetArgs {
    pub fn allows(&self, way: Way) -> bool {
        self.allow.is_empty() || self.allow.contains(&way)
    }

    /// Fails if a way was named that means nothing for the file at `path`.
    pub fn check_unused(&self, path: &std::path::Path) -> Result<(), Failure> {
        let is = |extension| crate::input::has_extension(path, extension);
        let Some(way) = self
            .allow
            .iter()
            .find(|way| !way.extension().map_or(is("onnx") || is("tflite"), is))
        else {
            return Ok(());
        };
        let name = way.to_possible_value().unwrap_or_default();
        let models = way.extension().unwrap_or("onnx and .tflite");
        Err(Failure::usage(format_args!(
            "--allow {} is for .{models} inputs",
            name.get_name()
        )))
    }
}
