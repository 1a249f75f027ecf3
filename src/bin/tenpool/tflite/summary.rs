//! A TFLite model's arena and what was done to it, in words and as JSON.

use serde_json::{Value, json};
use tenpool::formats::tflite::firmware::{Arena, Banded, Changes, Figures};
use tenpool::report::{Bytes, Count, Percent, Report};

/// Leads `report` with the whole arena, and adds that to `fields`.
pub fn with_arena<'a>(report: Report<'a>, fields: &mut Value, figures: &Figures) -> Report<'a> {
    let (arena, is_complete) = (figures.arena, figures.are_complete());
    let (ours, own) = (
        figures.corrected(arena),
        figures.own.map(|own| figures.corrected(own)),
    );
    let row =
        |label: &str, bytes, detail: String| [label.to_owned(), Bytes(bytes).to_string(), detail];
    let (bound, target) = match figures.correction {
        Some(_) => ("about ", "on your device"),
        None if is_complete => ("", "in the 64-bit interpreter, with reference kernels"),
        None => ("at least ", "for what is known of the model"),
    };
    let mut rows = vec![row(
        "tensor arena",
        ours,
        format!("{bound}{} bytes {target}", Count(ours)),
    )];
    rows.extend(own.map(|own| {
        let change = match own.checked_sub(ours) {
            Some(0) => "the same".to_owned(),
            Some(saved) => format!("this saves {}", Percent(saved, own)),
            None => format!("this needs {} more", Percent(ours - own, own)),
        };
        row(
            "interpreter",
            own,
            format!("{bound}{} bytes with its own plan; {change}", Count(own)),
        )
    }));
    let detail = format!(
        "{} bytes: the interpreter's lists, kernels' data and variables",
        Count(arena.persistent)
    );
    rows.push(row("persistent", arena.persistent, detail));
    if arena.preparing > arena.planned {
        let detail = "what it needs in the tensors' place before the first run, which is more";
        rows.push(row("preparing", arena.preparing, detail.to_owned()));
    }
    if let Some(bytes) = figures.correction {
        let sign = if bytes < 0 { "less" } else { "more" };
        let detail = format!("{sign} than the 64-bit interpreter needs, going by --measured-arena");
        rows.push(row("correction", bytes.unsigned_abs(), detail));
    }

    fields["tensor_arena_bytes"] = is_complete.then_some(ours).into();
    fields["interpreter_tensor_arena_bytes"] = own.filter(|_| is_complete).into();
    fields["interpreter_arena_bytes"] = figures.own.map(|own| own.planned).into();
    fields["persistent_bytes"] = arena.persistent.into();
    fields["correction_bytes"] = figures.correction.into();
    fields["unknown_needs"] = figures.unknowns.clone().into();

    if !is_complete {
        fields["known_tensor_arena_bytes"] = ours.into();
    }
    let report = report.into_section(&rows, arena.planned);
    report.with_remark(match figures.correction {
        Some(_) => "the correction is taken to be the same for the planned model; measure that once on the device",
        None => "32-bit targets need less, and vendors' kernels differ; `plan --measured-arena BYTES` takes your device's figure",
    })
}

/// Says what was done for a budget. `added_flash` is how much larger the file is.
pub fn with_changes<'a>(
    mut report: Report<'a>,
    fields: &mut Value,
    changes: &Changes,
    added_flash: u64,
) -> Report<'a> {
    const MOST_LISTED: usize = 12;
    let stages = changes
        .banded
        .iter()
        .map(|stage| json!({ "operators": stage.operators, "bands": stage.bands }));
    fields["reordered"] = changes.is_reordered.into();
    fields["in_place"] = changes.is_in_place.into();
    fields["bands"] = stages.collect();
    fields["multiplies"] = changes.multiplies.into();
    fields["added_multiplies"] = changes.added_multiplies().into();
    fields["added_flash_bytes"] = added_flash.into();
    fields["added_operators"] = changes.added_operators.clone().into();
    report = report.with_fact("changes", "", means(changes));
    for Banded { operators, bands } in changes.banded.iter().take(MOST_LISTED) {
        let (first, last) = (operators[0], operators[operators.len() - 1]);
        let which = match operators.len() {
            1 => format!("operator {first}"),
            count => format!("{count} operators, from {first} to {last}"),
        };
        report = match bands {
            1 => report.with_fact(
                "bands",
                1,
                format_args!("{which}: whole, but with no needless padding or rows"),
            ),
            _ => report.with_fact("bands", bands, which),
        };
    }
    if let count @ 1.. = changes.banded.len().saturating_sub(MOST_LISTED) {
        report = report.with_fact(
            "bands",
            "",
            format_args!("and {count} more ranges; --json lists all"),
        );
    }
    let (added, before) = (changes.added_multiplies(), changes.original_multiplies);
    let resolver = Vec::from_iter(
        changes
            .added_operators
            .iter()
            .map(|name| resolver_call(name)),
    );
    report
        .with_fact(
            "multiplies",
            format!("+{}", Percent(added, before)),
            format_args!("{} added to {}", Count(added), Count(before)),
        )
        .with_fact(
            "flash",
            format!("+{}", Bytes(added_flash)),
            format_args!("{} bytes added to the file", Count(added_flash)),
        )
        .with_fact(
            "resolver",
            format!("+{}", resolver.len()),
            match &resolver[..] {
                [] => "needs no other operator".to_owned(),
                calls => format!("add {}", calls.join(", ")),
            },
        )
}

/// Says how far a budget could go.
pub fn with_outlook<'a>(
    report: Report<'a>,
    fields: &mut Value,
    figures: &Figures,
    arena: Arena,
    changes: &Changes,
) -> Report<'a> {
    if !figures.are_complete() {
        return report;
    }
    let bytes = figures.corrected(arena);
    fields["smallest_budget"] = bytes.into();
    let detail = match changes.added_multiplies() {
        _ if arena.total() == figures.arena.total() => {
            "no change was found that needs less".to_owned()
        }
        0 => format!("--budget {bytes} works, with {}", means(changes)),
        added => format!(
            "--budget {bytes} works, with {} and {} more multiplies",
            means(changes),
            Percent(added, changes.original_multiplies)
        ),
    };
    report.with_fact("least budget", Bytes(bytes), detail)
}

fn means(changes: &Changes) -> String {
    let means = [
        (changes.is_reordered, "another order"),
        (changes.is_in_place, "work in place"),
        (!changes.banded.is_empty(), "bands"),
    ];
    let used = Vec::from_iter(
        means
            .iter()
            .filter(|(is_used, _)| *is_used)
            .map(|(_, name)| *name),
    );
    if used.is_empty() {
        "none".to_owned()
    } else {
        used.join(", ")
    }
}

/// `SLICE (AddSlice)`; all the operators that bands add have names of one word.
fn resolver_call(name: &str) -> String {
    let (initial, rest) = name.split_at(1);
    format!("{name} (Add{initial}{})", rest.to_lowercase())
}

/// Why a model with unknown needs is not said to fit.
pub fn cannot_tell(figures: &Figures) -> String {
    format!(
        "cannot tell whether the model fits, since the needs of {} are unknown; the rest takes a tensor arena of {} bytes\n\
         give `plan` the arena that it needs on your device with --measured-arena",
        figures.unknowns_in_words(),
        figures.arena.total()
    )
}
