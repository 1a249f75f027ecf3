//! A front to the pool for runtimes that number their tensors and announce their uses.

mod notices;
mod prepare;

use alloc::collections::BTreeMap;
use alloc::{format, string::String, vec::Vec};

use notices::Notices;

use super::allocate::{Start, zeroed};
use super::error::ensure;
use super::request::Shape;
use super::{ErrorKind, Order, Pool, Request, Result, TensorId};
use super::{TensorInfo, TensorMut, TensorRef};
use crate::planners::{Options, Planner};
use crate::tensor::ElementType;

/// How the host will run its operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Executor {
    /// One at a time, in the sequence of the use notices.
    Linear,
    /// Each when its inputs are ready. Notices are ignored, and roots share no memory.
    Dataflow,
    /// Several at once. Notices are ignored, and roots share no memory.
    Parallel,
}

#[derive(Debug)]
enum Role {
    Variable,
    Constant,
    SubTensor { parent: u32, coordinates: Shape },
}

#[derive(Debug)]
struct Declaration {
    name: String,
    request: Request<'static>,
    role: Role,
    use_count: Option<u32>,
    /// Whether a kernel has said that it no longer needs this constant.
    unneeded: bool,
    /// Set by `prepare`.
    id: Option<TensorId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Registering,
    Prepared,
    ConstantsAllocated,
}

/// Builds a [`Pool`] from tensors registered by index, in any sequence, with use notices instead
/// of orders. Each constant has memory of its own, so that it can be freed once a kernel has
/// repacked it.
///
/// ```
/// use tenpool::planners::{Auto, Options};
/// use tenpool::pool::{Builder, Executor, Request};
/// use tenpool::tensor::ElementType::F32;
///
/// let mut builder = Builder::new(Executor::Linear);
/// builder.register(0, Request::new("input", &[1, 8], F32))?;
/// builder.register_constant(1, Request::new("weight", &[8, 2], F32))?;
/// builder.register(2, Request::new("output", &[1, 2], F32))?;
/// let orders = builder.schedule(&[(&[0, 1], &[2])], &[2])?;
/// builder.prepare()?;
/// builder.allocate_constants()?;
/// builder.constant_mut(1)?.into_slice()?.fill(0.5f32);
///
/// let (weight, output) = (builder.id(1).unwrap(), builder.id(2).unwrap());
/// let mut pool = builder.finalize(&Auto, &Options::default())?;
/// let ([_output], inputs) = pool.lend(orders[0], [output])?;
/// assert_eq!(inputs.read::<f32>(weight)?, [0.5; 16]);
/// # Ok::<(), tenpool::pool::Error>(())
/// ```
#[derive(Debug)]
pub struct Builder {
    executor: Executor,
    stage: Stage,
    declarations: BTreeMap<u32, Declaration>,
    notices: Notices,
    /// `None` before `prepare` and after `finalize`.
    pool: Option<Pool<'static>>,
}

fn label(index: u32) -> String {
    format!("#{index}")
}

impl Builder {
    /// An empty builder.
    pub fn new(executor: Executor) -> Self {
        Self {
            executor,
            stage: Stage::Registering,
            declarations: BTreeMap::new(),
            notices: Notices::default(),
            pool: None,
        }
    }

    fn check_registering(&self) -> Result<(), ErrorKind> {
        let late = ErrorKind::WrongStage("the builder is already prepared");
        ensure(self.stage == Stage::Registering, late)
    }

    fn prepared(&mut self) -> Result<&mut Pool<'static>, ErrorKind> {
        self.pool.as_mut().ok_or(NO_POOL)
    }

    fn declaration(&mut self, index: u32) -> Result<&mut Declaration> {
        let unknown = || ErrorKind::Unknown.at(label(index));
        self.declarations.get_mut(&index).ok_or_else(unknown)
    }

    fn declare(&mut self, index: u32, request: &Request, role: Role) -> Result<()> {
        let name = if request.name.is_empty() {
            label(index)
        } else {
            request.name.into()
        };
        self.check_registering()
            .and_then(|()| {
                ensure(
                    !self.declarations.contains_key(&index),
                    ErrorKind::Duplicate,
                )
            })
            .and_then(|()| request.validate())
            .map_err(|kind| kind.at(&name))?;
        let declaration = Declaration {
            name,
            request: request.named(""),
            role,
            use_count: None,
            unneeded: false,
            id: None,
        };
        self.declarations.insert(index, declaration);
        Ok(())
    }

    /// Registers a tensor that is not constant. With an empty name, it is called `#index`.
    ///
    /// # Errors
    /// A duplicate index, a bad request, or a builder that is already prepared.
    pub fn register(&mut self, index: u32, request: Request) -> Result<()> {
        self.declare(index, &request, Role::Variable)
    }

    /// Registers a constant. Notices about it are ignored.
    ///
    /// # Errors
    /// As [`register`](Self::register).
    pub fn register_constant(&mut self, index: u32, request: Request) -> Result<()> {
        self.declare(index, &request, Role::Constant)
    }

    /// Registers a [sub-tensor](Pool::sub_tensor). Its parent may be registered later.
    ///
    /// # Errors
    /// As [`register`](Self::register).
    pub fn register_sub_tensor(
        &mut self,
        index: u32,
        parent: u32,
        coordinates: &[u64],
        request: Request,
    ) -> Result<()> {
        let coordinates = Shape::from_slice(coordinates);
        self.declare(
            index,
            &request,
            Role::SubTensor {
                parent,
                coordinates,
            },
        )
    }

    /// Records how many operations use a tensor.
    ///
    /// # Errors
    /// An unknown index, or a count that differs from one given before.
    pub fn set_use_count(&mut self, index: u32, count: u32) -> Result<()> {
        let declaration = self.declaration(index)?;
        if *declaration.use_count.get_or_insert(count) == count {
            return Ok(());
        }
        Err(ErrorKind::Invalid("a use count cannot change").at(&declaration.name))
    }

    /// How many operations use a tensor; zero unless it was set.
    pub fn use_count(&self, index: u32) -> u32 {
        self.declarations
            .get(&index)
            .and_then(|d| d.use_count)
            .unwrap_or(0)
    }

    /// A tensor's handle in the pool. There is none before [`prepare`](Self::prepare), for an
    /// unknown index, or for a freed constant.
    pub fn id(&self, index: u32) -> Option<TensorId> {
        self.declarations.get(&index)?.id
    }

    /// The index and handle of every tensor and sub-tensor that has one, by index.
    pub fn ids(&self) -> impl Iterator<Item = (u32, TensorId)> {
        self.declarations
            .iter()
            .filter_map(|(&index, d)| Some((index, d.id?)))
    }

    /// Describes a tensor, between [`prepare`](Self::prepare) and [`finalize`](Self::finalize).
    pub fn info(&self, index: u32) -> Option<TensorInfo<'_>> {
        self.pool.as_ref()?.info(self.id(index)?).ok()
    }

    /// Whether the builder is prepared and `parent` is the direct parent of `child`.
    pub fn is_sub_tensor_of(&self, child: u32, parent: u32) -> bool {
        self.declarations.get(&child).is_some_and(|d| {
            d.id.is_some() && matches!(d.role, Role::SubTensor { parent: own, .. } if own == parent)
        })
    }

    /// Gives each constant zeroed memory, and runs its initializer.
    ///
    /// # Errors
    /// A builder that is not prepared, a second call, or too little memory.
    pub fn allocate_constants(&mut self) -> Result<()> {
        let pool = self.pool.as_mut().ok_or(NO_POOL)?;
        let again = ErrorKind::WrongStage("the constants are already allocated");
        ensure(self.stage == Stage::Prepared, again)?;
        let constants = self
            .declarations
            .values()
            .filter(|d| matches!(d.role, Role::Constant));
        let mut blocks = Vec::new();
        for id in constants.filter_map(|d| d.id) {
            let info = pool.info(id)?;
            let mut block =
                zeroed(info.bytes(), info.alignment()).map_err(|kind| kind.at(info.name()))?;
            let bytes = block.bytes_mut().unwrap_or_default();
            Start::default().apply(&pool.table, info.storage(), bytes);
            blocks.push((info.key, block));
        }
        pool.external.extend(blocks);
        self.stage = Stage::ConstantsAllocated;
        Ok(())
    }

    fn known(&self, index: u32) -> Result<TensorId> {
        self.id(index)
            .ok_or_else(|| ErrorKind::Unknown.at(label(index)))
    }

    /// Borrows an allocated constant.
    ///
    /// # Errors
    /// Any other tensor.
    pub fn constant(&self, index: u32) -> Result<TensorRef<'_>> {
        self.pool.as_ref().ok_or(NO_POOL)?.get(self.known(index)?)
    }

    /// Borrows an allocated constant, to load it.
    ///
    /// # Errors
    /// Any other tensor.
    pub fn constant_mut(&mut self, index: u32) -> Result<TensorMut<'_>> {
        let id = self.known(index);
        self.prepared()?.get_mut(id?)
    }

    /// Says that a kernel no longer needs a constant, for example because it has repacked it.
    ///
    /// # Errors
    /// An index that is not a constant's.
    pub fn mark_unneeded(&mut self, index: u32) -> Result<()> {
        let declaration = self.declaration(index)?;
        if !matches!(declaration.role, Role::Constant) {
            return Err(ErrorKind::Invalid("it is not a constant").at(&declaration.name));
        }
        declaration.unneeded = true;
        Ok(())
    }

    /// Frees the constants that are [unneeded](Self::mark_unneeded) and have a use count below
    /// two. Their handles go stale. Call it after preparing each kernel, or after all.
    ///
    /// # Errors
    /// A builder that is not prepared.
    pub fn free_unneeded(&mut self) -> Result<()> {
        let pool = self.pool.as_mut().ok_or(NO_POOL)?;
        for declaration in self.declarations.values_mut() {
            let goes = declaration.unneeded && declaration.use_count.unwrap_or(0) < 2;
            if let Some(id) = declaration.id.take_if(|_| goes) {
                let key = pool.table.key(id)?;
                pool.external.remove(key);
                pool.table.root_mut(key).members = 0;
                pool.table.tensors.remove(key);
            }
        }
        Ok(())
    }

    /// Requests raw bytes, aligned to 64, for the kernel that runs at `order`.
    ///
    /// # Errors
    /// A builder that is not prepared, a name that is empty or taken, or an order that no notice
    /// has reached.
    pub fn request_scratch(&mut self, name: &str, bytes: u64, order: Order) -> Result<TensorId> {
        if order > self.notices.last_order() {
            return Err(ErrorKind::OutsideWindow(order).at(name));
        }
        let request = Request::new(name, &[bytes], ElementType::U8).alignment(64);
        let request = self.timed(request, [order, order]);
        self.prepared()?.request(request)
    }

    /// Plans and allocates the other tensors and the scratch, and hands over the pool, which owns
    /// the constants too. The builder goes on answering [`id`](Self::id), or can be dropped.
    ///
    /// # Errors
    /// A builder that is not prepared, and those of [`Pool::finalize`] and [`Pool::allocate`].
    pub fn finalize(&mut self, planner: &dyn Planner, options: &Options) -> Result<Pool<'static>> {
        let window = 0..=self.notices.last_order();
        self.prepared()?.finalize_with(planner, window, options)?;
        if self.stage == Stage::Prepared {
            self.allocate_constants()?;
        }
        self.prepared()?.allocate()?;
        Ok(self.pool.take().ok_or(NO_POOL)?)
    }
}

const NO_POOL: ErrorKind = ErrorKind::WrongStage("the builder is not prepared, or is finalized");
