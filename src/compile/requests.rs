//! A program's arena, as requests to the public pool.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::ALIGNMENT;
use crate::arena::Extent;
use crate::graph::FileRange;
use crate::pool::{self, Eviction, Lifespan, Order, Pool, Request, Swap, TensorId};
use crate::tensor::ElementType::U8;

/// One storage.
#[derive(Debug)]
pub(super) struct Root {
    /// For people; not unique.
    pub(super) label: Arc<str>,
    pub(super) bytes: u64,
    pub(super) orders: Vec<Order>,
    /// Whether it is read after the last step.
    pub(super) exposed: bool,
    /// Whether it keeps its value from one part of the batch to the next.
    pub(super) lasting: bool,
    pub(super) swaps: bool,
    pub(super) file: Option<FileRange>,
}

/// Enough to make the same pool again for each execution.
#[derive(Debug, Default)]
pub(crate) struct Requests {
    pub(super) roots: Vec<Root>,
    /// A root, an offset and a size. Views are numbered after the roots.
    pub(super) views: Vec<(usize, u64, u64)>,
    pub(super) look_ahead: u32,
    pub(super) steps: Order,
}

impl Requests {
    /// An order for each step, and at least one.
    pub(crate) fn window(&self) -> RangeInclusive<Order> {
        0..=self.steps.saturating_sub(1)
    }

    /// Whether the pool's tensor of this name is read from the model's file.
    pub(crate) fn is_streamed(&self, name: Option<&str>) -> bool {
        let index = name.and_then(|name| name.rsplit_once('#')?.1.parse::<usize>().ok());
        match index.and_then(|index| self.roots.get(index)) {
            Some(root) => root.file.is_some(),
            None => !self
                .roots
                .iter()
                .any(|root| root.swaps && root.file.is_none()),
        }
    }

    /// A pool that is ready to be finalized, and the handles of its roots and views.
    pub(crate) fn register(&self) -> pool::Result<(Pool<'static>, Vec<TensorId>)> {
        let mut pool = Pool::new();
        if self.roots.iter().any(|root| root.swaps) {
            pool.set_swap(Some(Swap::new().look_ahead(self.look_ahead)))?;
        }
        let mut tensors = Vec::with_capacity(self.roots.len() + self.views.len());
        for (index, root) in self.roots.iter().enumerate() {
            let name = format!("{}#{index}", root.label);
            let mut request = Request::new(&name, &[root.bytes], U8)
                .alignment(ALIGNMENT)
                .orders(root.orders.iter().copied())
                .lifespan(if root.lasting {
                    Lifespan::EPOCH
                } else {
                    Lifespan::ITERATION
                });
            if root.exposed {
                request = request.persist();
            }
            let tensor = pool.request(request)?;
            if let Some(FileRange { file, offset }) = &root.file {
                pool.attach(tensor, Extent::new(file.clone(), *offset, root.bytes))?;
            }
            if root.swaps {
                pool.set_eviction(tensor, Eviction::WhenIdle(1))?;
            } else if root.file.is_some() {
                pool.set_eviction(tensor, Eviction::Never)?;
            }
            tensors.push(tensor);
        }
        for &(root, offset, bytes) in &self.views {
            let name = format!("#{}", tensors.len());
            tensors.push(pool.view(tensors[root], offset, Request::new(&name, &[bytes], U8))?);
        }
        Ok((pool, tensors))
    }
}
