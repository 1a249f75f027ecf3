//! `tenpool generate`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use tenpool::exec::Decoder;
use tenpool::report::{Count, Seconds};

use crate::model::summary::Summary;
use crate::model::text::Vocabulary;
use crate::model::{self, MachineArgs};
use crate::output::{self, Console};
use crate::{Failure, planning};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("start").required(true))]
pub struct Args {
    /// A decoder that takes input_ids and past_key_values
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// The text to go on from; needs tokenizer.json beside the model
    #[arg(long, value_name = "TEXT", group = "start", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The tokens to go on from
    #[arg(long, value_name = "1,2,3", group = "start", value_delimiter = ',', value_parser = |text: &str| text.trim().parse::<u32>())]
    ids: Vec<u32>,
    /// How many tokens to make; text ends sooner at the end-of-text token
    #[arg(long, value_name = "N")]
    tokens: NonZeroUsize,
    /// The most tokens that the cache holds [default: the prompt plus --tokens]
    #[arg(long, value_name = "N")]
    context: Option<usize>,
    #[command(flatten)]
    machine: MachineArgs,
}

/// The first of the highest.
fn likeliest(logits: &[f32]) -> Option<u32> {
    let highest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    logits
        .iter()
        .position(|&logit| logit == highest)
        .map(|token| token as u32)
}

pub fn run(args: &Args, console: &Console) -> Result<(), Failure> {
    let (blame, onnx) = (model::blame(&args.model), model::open(&args.model)?);
    let vocabulary = args
        .prompt
        .as_ref()
        .map(|_| Vocabulary::beside(&args.model))
        .transpose()?;
    let mut tokens = vocabulary.as_ref().zip(args.prompt.as_ref()).map_or_else(
        || Ok(args.ids.clone()),
        |(vocabulary, text)| vocabulary.encode(text),
    )?;
    let (prompt, needed) = (tokens.len(), tokens.len().saturating_add(args.tokens.get()));
    let context = args.context.unwrap_or(needed);
    if prompt == 0 {
        return Err(Failure::bad_input("the prompt has no tokens"));
    }
    if needed > context {
        return Err(Failure::bad_input(format_args!(
            "a prompt of {prompt} tokens and {} new ones need a context of {needed}, not {context}",
            args.tokens
        )));
    }
    let (options, bar) = (
        args.machine.options(),
        planning::spinner("compiling".into()),
    );
    let mut decoder = Decoder::new(onnx.model(), &options, context).map_err(blame)?;
    bar.set_message("reading the prompt");
    let (mut times, mut text, mut bar) = (Vec::new(), String::new(), Some(bar));
    while tokens.len() < needed && !planning::interrupted() {
        let started = Instant::now();
        let next = decoder
            .read(&tokens[decoder.position()..])
            .map(likeliest)
            .map_err(|error| {
                let mut failure = blame(error);
                failure.message += &format!("\nthe text was then {} tokens long", tokens.len());
                failure
            });
        times.push(started.elapsed().as_secs_f64());
        let next = model::unless_changed(&args.model, &onnx, next)?
            .ok_or_else(|| Failure::in_file(&args.model, "its logits are not numbers"))?;
        bar.take();
        if vocabulary
            .as_ref()
            .is_some_and(|vocabulary| vocabulary.ends_text(next))
        {
            break;
        }
        tokens.push(next);
        let more = match &vocabulary {
            Some(vocabulary) => vocabulary.text_after(&tokens, prompt, &text)?,
            None => format!("{}{next}", if text.is_empty() { "" } else { "," }),
        };
        show(console, &more)?;
        text += &more;
    }
    show(console, "\n\n")?;
    let mut summary = Summary::new(output::title(&args.model), decoder.memory(), &options);
    let first = times.first().copied().unwrap_or_default();
    summary.facts.row(
        "prompt",
        Seconds(first),
        format_args!("{} tokens, and loading the weights", Count(prompt as u64)),
    );
    summary.times("token", times.into_iter().skip(1).collect());
    summary.facts.fields["prompt_seconds"] = first.into();
    summary.facts.fields["tokens"] = tokens[prompt..].into();
    summary.facts.fields["text"] = vocabulary.map(|_| text).into();
    summary.print(console)
}

/// A model's text may hold anything, so control characters that a terminal would obey are left out.
fn show(console: &Console, text: &str) -> Result<(), Failure> {
    let (mut out, text) = (
        std::io::stdout(),
        text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), ""),
    );
    match console.is_json() {
        true => Ok(()),
        false => out
            .write_all(text.as_bytes())
            .and_then(|()| out.flush())
            .map_err(|error| Failure::bad_input(format_args!("cannot print: {error}"))),
    }
}
