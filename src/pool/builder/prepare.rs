//! From declarations to pool requests.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::notices::Life;
use super::{Builder, Declaration, Executor, Role, Stage, label};
use crate::pool::{ErrorKind, Lifespan, Order, Pool, Request, Result, TensorId};

impl Builder {
    pub(super) fn timed<'a>(&self, request: Request<'a>, orders: [Order; 2]) -> Request<'a> {
        match self.executor {
            Executor::Linear => request.orders(orders),
            Executor::Dataflow | Executor::Parallel => {
                let lifespan = request
                    .lifespan
                    .map_or(Lifespan::MAX, |own| own | Lifespan::MAX);
                request.orders([0]).lifespan(lifespan)
            }
        }
    }

    fn request_for<'a>(&self, index: u32, declaration: &'a Declaration) -> Result<Request<'a>> {
        let request = declaration.request.named(&declaration.name);
        match (&declaration.role, self.notices.lives.get(&index)) {
            (Role::Constant, _) => Ok(request.lifespan(Lifespan::UNMANAGED)),
            (_, Some(&Life::Ended(orders))) => Ok(self.timed(request, orders)),
            _ if self.executor != Executor::Linear => Ok(self.timed(request, [0, 0])),
            _ => Err(ErrorKind::BadNotices.at(&declaration.name)),
        }
    }

    /// A tensor and those of its ancestors that are not in `ids` yet, child first.
    fn lineage(&self, start: u32, ids: &BTreeMap<u32, TensorId>) -> Result<Vec<u32>> {
        let (mut lineage, mut index) = (Vec::new(), start);
        while !ids.contains_key(&index) {
            let child = &self.declarations[&index];
            lineage.push(index);
            let Role::SubTensor { parent, .. } = child.role else {
                break;
            };
            let fault = match self.declarations.get(&parent).map(|parent| &parent.role) {
                None => ErrorKind::Invalid("its parent is not registered"),
                Some(Role::Constant) => ErrorKind::Invalid("its parent is a constant"),
                _ if lineage.len() > self.declarations.len() => ErrorKind::Cycle,
                _ => {
                    index = parent;
                    continue;
                }
            };
            return Err(fault.at(&child.name));
        }
        Ok(lineage)
    }

    /// Ends registration, checks the notices and sub-tensors, and gives every tensor its handle.
    ///
    /// # Errors
    /// A second call; under a linear executor, a notice about an unknown tensor, or a non-constant
    /// without exactly one first use and then one last use; a duplicate name; a missing or constant
    /// parent; a cycle; and those of [`Pool::sub_tensor`].
    pub fn prepare(&mut self) -> Result<()> {
        self.check_registering()?;
        let mut noticed = self.notices.lives.keys();
        if let Some(&index) = noticed.find(|index| !self.declarations.contains_key(index)) {
            return Err(ErrorKind::Unknown.at(label(index)));
        }
        let (mut pool, mut ids) = (Pool::new(), BTreeMap::new());
        for &start in self.declarations.keys() {
            for index in self.lineage(start, &ids)?.into_iter().rev() {
                let declaration = &self.declarations[&index];
                let request = self.request_for(index, declaration)?;
                let id = match &declaration.role {
                    Role::SubTensor {
                        parent,
                        coordinates,
                    } => pool.sub_tensor(ids[parent], coordinates, request)?,
                    Role::Variable | Role::Constant => pool.request(request)?,
                };
                ids.insert(index, id);
            }
        }
        for (declaration, id) in self.declarations.values_mut().zip(ids.into_values()) {
            declaration.id = Some(id);
        }
        (self.pool, self.stage) = (Some(pool), Stage::Prepared);
        Ok(())
    }
}
