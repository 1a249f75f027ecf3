//! `If`.
//!
//! Where both branches give the same types, both are in the schedule, one after the other, so they
//! share bytes; a guard skips the steps of the one not taken. Otherwise the program is compiled for
//! the values of the inputs that choose.

use std::collections::HashMap;

use super::{Expanded, Expander, Frame};
use crate::compile::error::CompileError;
use crate::compile::job::MAX_GUESSES;
use crate::graph::{Attribute, Node};
use crate::ir::build::Decision;
use crate::ir::{Op, Value, invalid, unsupported};
use crate::ops::Site;
use crate::tensor::ElementType::Bool;

impl<'m> Expander<'_, 'm> {
    pub(super) fn branch(
        &mut self,
        node: &'m Node,
        site: &Site<'_>,
        frame: &Frame<'_, 'm>,
    ) -> Expanded {
        let condition = self.draft.build(|b| match site.input(0)? {
            condition
                if site.inputs.len() == 1
                    && b.element(condition) == Bool
                    && b.symbols.equal(&b.ty(condition).elements(), 1) =>
            {
                Ok(condition)
            }
            other => Err(invalid!(
                "its only input must be one boolean, not {}",
                b.show(other)
            )),
        })?;
        if let Some([known]) = self.draft.flow.known_sizes(condition).as_deref() {
            return self.side(node, !known.is(0), frame);
        }
        let refusal = match self.attempt(|this| this.both(node, condition, frame)) {
            Ok(outputs) => return Ok(outputs),
            Err(refusal) => refusal,
        };
        match self.draft.build(|b| b.decide(condition))? {
            Decision::Now(flag) => self.side(node, flag.bytes() != Some(&[0]), frame),
            Decision::Never => Err(refusal),
            Decision::Later => {
                let undecided = &mut self.draft.flow.given.undecided;
                let number = undecided
                    .iter()
                    .position(|&known| known == condition)
                    .unwrap_or_else(|| {
                        undecided.push(condition);
                        undecided.len() - 1
                    });
                let guess = self.job.guesses >> (number % MAX_GUESSES) & 1 == 0;
                let first = self.attempt(|this| this.side(node, guess, frame));
                first.or_else(|error| self.side(node, !guess, frame).map_err(|_| error))
            }
        }
    }

    /// If `expand` fails, forgets what it assumed. Its steps are dropped later, as unused.
    fn attempt(&mut self, expand: impl FnOnce(&mut Self) -> Expanded) -> Expanded {
        let b = &self.draft.flow;
        let (cursor, symbols, statistics, opaque) = (
            b.cursor,
            b.symbols.clone(),
            b.learning.statistics.len(),
            self.draft.opaque.len(),
        );
        let outcome = expand(self);
        self.draft.flow.cursor = cursor;
        if outcome.is_err() {
            self.draft.flow.symbols = symbols;
            self.draft.flow.learning.statistics.truncate(statistics);
            self.draft.opaque.truncate(opaque);
        }
        outcome
    }

    fn both(&mut self, node: &'m Node, condition: Value, frame: &Frame<'_, 'm>) -> Expanded {
        let enclosing = self.draft.flow.cursor;
        let mut guarded = |side| {
            let guard = self.draft.build(|b| b.guard(condition, side))?;
            self.draft.flow.cursor.guard = Some(guard);
            let outputs = self.side(node, side, frame);
            self.draft.flow.cursor = enclosing;
            Ok::<_, CompileError>((guard, outputs?))
        };
        let ((guard, Some(taken)), (_, Some(other))) = (guarded(true)?, guarded(false)?) else {
            return Ok(None);
        };
        self.draft.build(|b| {
            let merged = taken.into_iter().zip(other).map(|pair| match pair {
                (Some(taken), Some(other))
                    if b.element(taken) == b.element(other)
                        && b.symbols.all_agree(&b.ty(taken).dims, &b.ty(other).dims) =>
                {
                    let ty = b.ty(taken).clone();
                    b.add(Op::Merge, &[guard, taken, other], ty.element, &ty.dims)
                        .map(Some)
                }
                (Some(taken), Some(other)) => Err(unsupported!(
                    "its branches give {} and {}",
                    b.show(taken),
                    b.show(other)
                )),
                _ => Err(invalid!("a branch leaves an output without a value")),
            });
            merged.collect::<Result<_, _>>().map(Some)
        })
    }

    fn side(&mut self, node: &'m Node, side: bool, frame: &Frame<'_, 'm>) -> Expanded {
        let wanted = if side { "then_branch" } else { "else_branch" };
        let graph = match node.attributes.iter().rfind(|(name, _)| name == wanted) {
            Some((_, Attribute::Graph(graph))) if graph.parameters.is_empty() => graph,
            _ => {
                return Err(CompileError::at(
                    node,
                    invalid!("{wanted} must be a graph without inputs"),
                ));
            }
        };
        let inner = Frame {
            graph,
            values: HashMap::new(),
            outer: Some(frame),
            scope: self.scope(graph, frame.scope),
            ..*frame
        };
        self.graph(&[], inner)
    }
}
