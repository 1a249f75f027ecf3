//! The flags of MiniMalloc's command, in every spelling that Abseil's parser gives them.

use clap::ArgAction;
use clap::builder::BoolishValueParser;
use std::ffi::OsString;

/// They steer MiniMalloc's own search, and do not change which plans are valid.
const SEARCH_SWITCHES: [&str; 9] = [
    "canonical_only",
    "check_dominance",
    "dynamic_decomposition",
    "dynamic_ordering",
    "hatless_pruning",
    "monotonic_floor",
    "section_inference",
    "static_preordering",
    "unallocated_floor",
];
const OTHER_SWITCHES: [&str; 3] = ["minimize_capacity", "print_solution", "validate"];
const WITH_VALUES: [&str; 5] = [
    "capacity",
    "input",
    "output",
    "preordering_heuristics",
    "timeout",
];

#[derive(clap::Args)]
pub struct Flags {
    /// Go on to the smallest arena once a plan fits --capacity, as in MiniMalloc
    #[arg(
        long = "minimize_capacity",
        alias = "minimize-capacity",
        overrides_with = "minimize_capacity"
    )]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new(), value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(
        default_value = "false",
        hide_default_value = true,
        hide_possible_values = true
    )]
    pub minimize_capacity: bool,
    /// Accepted, like its search switches, for MiniMalloc's sake; every plan is verified
    #[arg(long = "validate", aliases = SEARCH_SWITCHES, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true)]
    _switches: Vec<String>,
    #[arg(long = "preordering_heuristics", hide = true)]
    _orders: Vec<String>,
    #[arg(long = "print_solution", hide = true, value_parser = no_drawing)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    _drawing: Vec<bool>,
}

fn no_drawing(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "false" | "f" | "no" | "n" | "0" => Ok(false),
        _ => Err("tenpool writes no LaTeX; --report plan.svg draws the plan"),
    }
}

/// The command line with `plan`'s `-flag` as `--flag`, and its `--noswitch` as `--switch=false`.
/// Left alone, `-output=a.csv` would be `-o utput=a.csv`.
pub fn respell(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut words = Vec::from_iter(words);
    let mut after_program = words.iter_mut().skip(1);
    let subcommand = after_program.find(|word| !word.as_encoded_bytes().starts_with(b"-"));
    if subcommand.is_some_and(|word| word == "plan") {
        for word in after_program.take_while(|word| **word != "--") {
            if let Some(usual) = word.to_str().and_then(usual_spelling) {
                *word = usual.into();
            }
        }
    }
    words
}

fn usual_spelling(word: &str) -> Option<String> {
    let flag = word.strip_prefix("--").or(word.strip_prefix('-'))?;
    let is_switch = |name: &str| SEARCH_SWITCHES.contains(&name) || OTHER_SWITCHES.contains(&name);
    if let Some(switch) = flag.strip_prefix("no").filter(|name| is_switch(name)) {
        return Some(format!("--{switch}=false"));
    }
    let name = flag.split('=').next()?;
    (is_switch(name) || WITH_VALUES.contains(&name)).then(|| format!("--{flag}"))
}
