//! A compiled model's arena as a named problem, with each buffer's kind and each step's node.

use super::origins::{Operand, Operation, title};
use super::text::printable;
use super::{FormatError, NamedProblem};
use crate::compile::code::Mention;
use crate::compile::program::Program;
use crate::compile::requests::Root;
use crate::exec::CompiledModel;
use std::collections::HashSet;

impl NamedProblem {
    /// The problem of [`CompiledModel::plan`].
    ///
    /// For the `tenpool` command alone; this is no part of the API.
    #[doc(hidden)]
    pub fn of_model(model: &CompiledModel) -> Result<Self, FormatError> {
        let (plan, names, held) = model.plan_with_roots().map_err(FormatError::unsupported)?;
        let mut named = Self::new(plan.problem().clone(), &names)?;
        let roots = &model.program().code.requests.roots;
        let mut buffers = vec![Vec::new(); roots.len()];
        for (buffer, &root) in held.iter().enumerate() {
            buffers[root].push(buffer);
        }
        let first_piece = |&root: &usize| match eviction(&roots[root]) {
            "" => "",
            _ => {
                let first = buffers[roots[root].first_computed_in.unwrap_or(root)].first();
                first.map_or("", |&buffer| &names[buffer])
            }
        };
        named.add_column(title::KIND, held.iter().map(|&root| roots[root].kind))?;
        named.add_column(
            title::EVICTED,
            held.iter().map(|&root| eviction(&roots[root])),
        )?;
        named.add_column(title::PIECE_OF, held.iter().map(first_piece))?;

        named.origins.operations = operations(model.program(), &named, &buffers);
        let in_arena = roots.iter().filter(|root| root.file.is_some());
        let in_arena = HashSet::<&str>::from_iter(in_arena.map(|root| &*root.label));
        let streamed = model.memory().streamed.iter();
        let fetched = streamed.filter(|name| !in_arena.contains(name.as_str()));
        named.origins.fetched = fetched.cloned().collect();
        Ok(named)
    }
}

fn eviction(root: &Root) -> &'static str {
    match root {
        Root {
            swaps: true,
            file: Some(_),
            ..
        } => "streamed",
        Root { swaps: true, .. } => "swapped",
        Root {
            first_computed_in: Some(_),
            ..
        } => "recomputed",
        _ => "",
    }
}

/// `buffers` has those of each root.
fn operations(program: &Program, named: &NamedProblem, buffers: &[Vec<usize>]) -> Vec<Operation> {
    let code = &program.code;
    let steps = (0..).zip(&code.tasks).map(|(step, task)| {
        let buffer_of = |root: usize| {
            buffers[root].iter().copied().find(|&buffer| {
                let buffer = &named.problem().buffers()[buffer];
                (buffer.lower()..buffer.upper()).contains(&step)
            })
        };
        let operand = |mention: &Mention| {
            let label = mention.root.map(|root| &*code.requests.roots[root].label);
            let name = mention
                .name
                .as_deref()
                .or(label)
                .unwrap_or("outside the arena");
            let ty = code.largest_type(mention.ty);
            let shape = ty.as_ref().map_or(&[][..], |ty| ty.dims());
            Operand::new(name, shape, mention.root.and_then(buffer_of))
        };
        let [inputs, mut outputs] =
            (task.mentions.each_ref()).map(|mentions| Vec::from_iter(mentions.iter().map(operand)));
        outputs.extend(task.scratch.map(|root| Operand {
            name: "scratch".to_owned(),
            buffer: buffer_of(root),
        }));
        let node = &program.origins[task.origin];
        let pass = if node.backward { ", backward" } else { "" };
        Operation {
            step,
            name: format!(
                "{} ({}{pass})",
                printable(&node.name, 160),
                printable(&node.operator, 60)
            ),
            is_repeat: task.recomputed,
            inputs,
            outputs,
        }
    });
    steps.collect()
}
