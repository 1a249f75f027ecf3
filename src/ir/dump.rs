//! A flow as text, a line for each step.

use std::fmt;

use super::flow::{Flow, Source, Value};

impl Flow {
    fn operand(&self, value: Value) -> String {
        match self.source(value) {
            Source::Computed => format!("v{}", value.index()),
            Source::Input(index) | Source::WholeInput(index) => format!("input{index}"),
            Source::Weight(index, _) => format!("weight{index}"),
            Source::Constant(_) => "constant".into(),
            Source::Moment { weight, moment } => format!("moment{weight}.{moment}"),
            Source::Accumulator => format!("total{}", value.index()),
            Source::Cache(index) => format!("cache{index}"),
        }
    }

    fn typed(&self, value: Value) -> String {
        let dims = self.ty(value).dims.iter().map(|dim| self.symbols.text(dim));
        format!(
            "{}: {}[{}]",
            self.operand(value),
            self.element(value),
            dims.collect::<Vec<_>>().join(", ")
        )
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for step in self.steps() {
            let writes: Vec<_> = step.writes().map(|value| self.typed(value)).collect();
            let inputs: Vec<_> = step
                .inputs
                .iter()
                .map(|&value| self.operand(value))
                .collect();
            let sign = if step.updates.is_empty() { "=" } else { "<-" };
            write!(
                f,
                "{} {sign} {}({})",
                writes.join(", "),
                step.op.name(),
                inputs.join(", ")
            )?;
            match step.guard {
                Some(guard) => writeln!(f, " if {}", self.operand(guard))?,
                None => writeln!(f)?,
            }
        }
        Ok(())
    }
}
