//! Where each step came from, for errors, reports and observers.

use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use crate::ir::OriginId;

/// A node, or the boundary, loss or update that stands in for one.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub(crate) name: Arc<str>,
    pub(crate) operator: Arc<str>,
    /// An index into [`Origins::scopes`].
    pub(crate) scope: usize,
    pub(crate) backward: bool,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pass = if self.backward { ", backward" } else { "" };
        write!(
            f,
            "node {:?} ({}{pass})",
            self.name,
            self.operator.escape_debug()
        )
    }
}

/// The entry graph, which is scope 0, or one call or branch.
#[derive(Clone, Debug)]
pub(crate) struct Scope {
    pub(crate) name: Arc<str>,
    /// Always an earlier scope, except for the entry graph.
    pub(crate) parent: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Origins {
    pub(crate) nodes: Vec<Origin>,
    pub(crate) scopes: Vec<Scope>,
}

impl Index<OriginId> for Origins {
    type Output = Origin;

    fn index(&self, id: OriginId) -> &Origin {
        &self.nodes[id.0]
    }
}
