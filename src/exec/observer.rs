//! Watching a run.

use crate::compile::origin::Scope;

/// One sweep over the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pass {
    /// From inputs to outputs and losses.
    Forward,
    /// From losses to gradients and updates, with whatever is computed again on the way.
    Backward,
}

/// One step of a run. Fusion may have it do the work of several nodes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Operation<'a> {
    /// Its position in the schedule.
    pub index: usize,
    /// The name of the node that it stands for.
    pub node: &'a str,
    /// The name of its kernel.
    pub kernel: &'a str,
    /// Where it runs: `"cpu"`.
    pub backend: &'a str,
    /// Whether it repeats an earlier step to save memory.
    pub recomputed: bool,
}

/// Hears of each subgraph and operation, properly nested, even in a run that fails.
///
/// Each pass is one begin and end of the entry graph. An observer cannot reach any tensor.
pub trait Observer: Send {
    /// The entry graph, a call or a branch begins.
    fn subgraph_begin(&mut self, _name: &str, _pass: Pass) {}
    /// The innermost open subgraph ends.
    fn subgraph_end(&mut self, _name: &str, _pass: Pass) {}
    /// An operation is about to run.
    fn operation_begin(&mut self, _operation: &Operation<'_>) {}
    /// It has run.
    fn operation_end(&mut self, _operation: &Operation<'_>) {}
}

/// Turns a run of steps, each in some scope, into nested events.
pub(super) struct Narrator<'a> {
    observer: &'a mut dyn Observer,
    scopes: &'a [Scope],
    open: Option<(usize, Pass)>,
}

impl<'a> Narrator<'a> {
    pub(super) fn new(observer: &'a mut dyn Observer, scopes: &'a [Scope]) -> Self {
        observer.subgraph_begin(&scopes[0].name, Pass::Forward);
        Self {
            observer,
            scopes,
            open: Some((0, Pass::Forward)),
        }
    }

    pub(super) fn around<T>(
        &mut self,
        (scope, pass): (usize, Pass),
        operation: &Operation<'_>,
        run: impl FnOnce() -> T,
    ) -> T {
        if self.open.is_none_or(|(_, open)| open != pass) {
            self.close();
            self.observer.subgraph_begin(&self.scopes[0].name, pass);
        }
        self.travel(self.open.map_or(0, |(open, _)| open), scope, pass);
        self.open = Some((scope, pass));
        self.observer.operation_begin(operation);
        let result = run();
        self.observer.operation_end(operation);
        result
    }

    /// Parents have lower numbers, so the higher of two scopes is never the other's ancestor.
    fn travel(&mut self, from: usize, to: usize, pass: Pass) {
        if from > to {
            self.observer.subgraph_end(&self.scopes[from].name, pass);
            self.travel(self.scopes[from].parent, to, pass);
        } else if to > from {
            self.travel(from, self.scopes[to].parent, pass);
            self.observer.subgraph_begin(&self.scopes[to].name, pass);
        }
    }

    pub(super) fn close(&mut self) {
        if let Some((scope, pass)) = self.open.take() {
            self.travel(scope, 0, pass);
            self.observer.subgraph_end(&self.scopes[0].name, pass);
        }
    }
}
