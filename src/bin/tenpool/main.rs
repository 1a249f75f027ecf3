//! The `tenpool` command.

mod budget;
mod compare;
#[cfg(feature = "exec")]
mod demo;
mod failure;
#[cfg(feature = "exec")]
mod generate;
mod input;
mod minimalloc;
#[cfg(feature = "exec")]
mod model;
mod output;
mod plan;
mod planning;
#[cfg(feature = "exec")]
mod run;
mod tflite;
#[cfg(feature = "exec")]
mod train;
mod values;
mod verify;

use clap::{Parser, Subcommand};
use failure::Failure;
use output::Console;
use std::process::ExitCode;

/// Plans where tensors live in memory, and checks such plans.
#[derive(Parser)]
#[command(
    name = "tenpool",
    version,
    after_help = "Exit status: 0 done, 1 bad input or an invalid plan, 2 bad usage, 3 does not fit."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object in place of the summary
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Plan and run a built-in model, and compare planners on it
    #[cfg(feature = "exec")]
    Demo,
    /// Place a problem's buffers in the smallest arena
    Plan(plan::Args),
    /// Audit a plan from any planner
    Verify(verify::Args),
    /// Show every planner's arena, gap and time
    Compare(compare::Args),
    /// Run an ONNX model over a planned arena
    #[cfg(feature = "exec")]
    Run(run::Args),
    /// Train an ONNX model over a planned arena
    #[cfg(feature = "exec")]
    Train(train::Args),
    /// Continue a text with an ONNX language model, under a memory ceiling
    #[cfg(feature = "exec")]
    Generate(generate::Args),
}

fn main() -> ExitCode {
    let mut cli = Cli::parse_from(minimalloc::respell(std::env::args_os()));
    let console = Console::new(cli.json);
    let outcome = match &mut cli.command {
        Command::Plan(args) => plan::run(args, &console),
        Command::Verify(args) => verify::run(args, &console),
        Command::Compare(args) => compare::run(args, &console),
        #[cfg(feature = "exec")]
        Command::Demo => demo::run(&console),
        #[cfg(feature = "exec")]
        Command::Run(args) => run::run(args, &console),
        #[cfg(feature = "exec")]
        Command::Train(args) => train::run(args, &console),
        #[cfg(feature = "exec")]
        Command::Generate(args) => generate::run(args, &console),
    };
    outcome.map_or_else(
        |failure: Failure| console.fail(&failure),
        |()| ExitCode::SUCCESS,
    )
}
