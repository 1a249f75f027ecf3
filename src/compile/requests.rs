//! A program's arena, as requests to the public pool.

use std::ops::RangeInclusive;
use std::sync::Arc;

use smallvec::SmallVec;

use super::ALIGNMENT;
use crate::arena::Extent;
use crate::graph::FileRange;
use crate::pool::{self, Eviction, Lifespan, Order, Pool, Request, Size, Swap, TensorId};
use crate::select::TypeId;
use crate::tensor::ElementType::U8;

/// One storage.
#[derive(Debug)]
pub(crate) struct Root {
    /// For people; not unique.
    pub(crate) label: Arc<str>,
    /// What its first value is, such as `activation`.
    pub(crate) kind: &'static str,
    /// If it holds what was computed more than once, the root that held that first.
    pub(crate) first_computed_in: Option<usize>,
    /// The most at any size.
    pub(super) bytes: u64,
    /// The offset and the type of each value that lies in it.
    pub(super) tenants: SmallVec<[(usize, TypeId); 2]>,
    pub(super) orders: Vec<Order>,
    /// Whether it is read after the last step.
    pub(super) exposed: bool,
    /// Whether it keeps its value from one part of the batch to the next.
    pub(super) lasting: bool,
    pub(crate) swaps: bool,
    pub(crate) file: Option<FileRange>,
}

impl Root {
    pub(super) fn follows_sizes(&self) -> bool {
        !self.lasting && self.file.is_none()
    }
}

/// Enough to make the same pool again for each execution.
#[derive(Debug, Default)]
pub(crate) struct Requests {
    pub(crate) roots: Vec<Root>,
    pub(super) look_ahead: u32,
    pub(super) steps: Order,
    /// Whether smaller sizes are packed again, so that they touch less memory.
    pub(crate) is_resizable: bool,
}

/// Gives each of `tensors` its bytes.
pub(crate) fn sizes<'a>(
    tensors: &'a [TensorId],
    bytes: &'a [u64],
) -> impl Iterator<Item = Size> + 'a {
    tensors
        .iter()
        .zip(bytes)
        .map(|(&tensor, &bytes)| Size::new(tensor, &[bytes]))
}

impl Requests {
    /// An order for each step, and at least one.
    pub(crate) fn window(&self) -> RangeInclusive<Order> {
        0..=self.steps.saturating_sub(1)
    }

    /// Whether the pool's tensor of this name is read from the model's file.
    pub(crate) fn is_streamed(&self, name: Option<&str>) -> bool {
        let index = name.and_then(|name| name.rsplit_once('#')?.1.parse::<usize>().ok());
        index
            .and_then(|index| self.roots.get(index))
            .is_some_and(|root| root.file.is_some())
    }

    /// A pool that is ready to be finalized, and the handles of its roots. `typical` has the
    /// roots' bytes at sizes that its stacking should suit.
    pub(crate) fn register(
        &self,
        typical: &[Vec<u64>],
    ) -> pool::Result<(Pool<'static>, Vec<TensorId>)> {
        let mut pool = Pool::new();
        if self.roots.iter().any(|root| root.swaps) {
            pool.set_swap(Some(Swap::new().look_ahead(self.look_ahead)))?;
        }
        let mut tensors = Vec::with_capacity(self.roots.len());
        for (index, root) in self.roots.iter().enumerate() {
            let (name, lifespan) = (
                format!("{}#{index}", root.label),
                if root.lasting {
                    Lifespan::EPOCH
                } else {
                    Lifespan::ITERATION
                },
            );
            let mut request = Request::new(&name, &[root.bytes], U8)
                .alignment(ALIGNMENT)
                .orders(root.orders.iter().copied())
                .lifespan(lifespan);
            if root.exposed {
                request = request.persist();
            }
            let tensor = pool.request(request)?;
            if let Some(FileRange { file, offset }) = &root.file {
                pool.attach(tensor, Extent::new(file.clone(), *offset, root.bytes))?;
            }
            if root.swaps {
                pool.set_eviction(tensor, Eviction::WhenIdle(1))?;
            }
            tensors.push(tensor);
        }
        if self.is_resizable {
            pool.make_resizable(&Vec::from_iter(
                typical.iter().map(|bytes| sizes(&tensors, bytes).collect()),
            ))?;
        }
        Ok((pool, tensors))
    }
}
