//! Borrowing by offset, for memory that the host's processor cannot reach.

use smallvec::SmallVec;

use super::error::ensure;
use super::lend::Access;
use super::{ErrorKind, Order, Placement, Pool, Result, TensorId};

impl Pool<'_> {
    /// As [`lend_many`](Self::lend_many), but gives where each of `outputs` and then each of
    /// `inputs` lies instead of its bytes. It serves any memory, and is the only way to borrow from
    /// one that is not [addressable](Self::set_addressable). A step that copies between a device
    /// and the host borrows from each in turn, at the same order. Up to sixteen tensors take no heap
    /// allocation.
    ///
    /// ```
    /// use tenpool::planners::Auto;
    /// use tenpool::pool::{Pool, Request};
    /// use tenpool::tensor::ElementType::F32;
    ///
    /// let mut pool = Pool::new();
    /// pool.set_addressable(0, false)?;
    /// let x = pool.request(Request::new("x", &[10 << 30], F32).orders([0, 1]))?;
    /// let y = pool.request(Request::new("y", &[10 << 30], F32).orders([1]))?;
    /// pool.finalize(&Auto, 0..=1)?;
    /// pool.allocate()?; // none of the 80 GiB
    ///
    /// let mut offsets: Vec<_> = pool.lend_offsets(1, &[y], &[x])?.map(|at| at.offset).collect();
    /// offsets.sort();
    /// assert_eq!(offsets, [0, 40 << 30]);
    /// assert!(pool.lend_offsets(0, &[y], &[]).is_err()); // not valid there
    /// assert!(pool.read::<f32>(x).is_err());
    /// # Ok::<(), tenpool::pool::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`begin`](Self::begin); an unmanaged tensor; one that is not valid at `order`; a
    /// read-only output; or an output that overlaps another output or an input.
    pub fn lend_offsets(
        &mut self,
        order: Order,
        outputs: &[TensorId],
        inputs: &[TensorId],
    ) -> Result<impl ExactSizeIterator<Item = Placement> + use<>> {
        let all = outputs.iter().chain(inputs);
        for &tensor in all.clone() {
            let info = self.info(tensor)?;
            let managed = ensure(info.lifespan().is_managed(), ErrorKind::Unmanaged);
            managed.map_err(|kind| kind.at(info.name()))?;
        }
        self.rehearse(order, outputs, inputs, Access::Offset)?;
        self.advance(order, false)?;
        #[cfg(feature = "swap")]
        {
            self.load(order)?;
            for &tensor in all.clone() {
                // After its last use, a value is dropped and no longer brought in.
                if !self.is_resident(tensor)? {
                    return Err(ErrorKind::NotResident.at(self.info(tensor)?.name()));
                }
            }
        }
        for &output in outputs {
            self.note_write(self.table.key(output)?);
        }
        let mut found = SmallVec::<[_; 16]>::new();
        for &tensor in all {
            found.extend(
                self.placements(tensor)?
                    .find(|at| at.orders.contains(&order)),
            );
        }
        Ok(found.into_iter())
    }
}
