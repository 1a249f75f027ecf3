//! `tenpool_pool`: its requests and its plan.

mod memories;
mod running;
mod sizes;

use crate::boundary::{self, array, produce, required};
use crate::options::Settings;
use crate::problem::step_graph;
use crate::status::{Status, guard, unknown};
use std::ffi::c_char;
use std::mem::MaybeUninit;
use tenpool::pool::{self, Lifespan, Request, TensorId};
use tenpool::tensor::ElementType::U8;

/// A tensor's flag: it keeps its value always, as a weight does. It needs at least one order.
pub const TENPOOL_TENSOR_LONG_TERM: u32 = 1;
/// A tensor's flag: it stays valid through the last order plus one, as an output does.
pub const TENPOOL_TENSOR_PERSIST: u32 = 2;
/// A tensor's flag: it has no place in an arena; see tenpool_pool_fill.
pub const TENPOOL_TENSOR_EXTERNAL: u32 = 4;
/// An offset that the planner chooses.
pub const TENPOOL_ANY_OFFSET: u64 = u64::MAX;

/// Named tensors in an arena for each memory. An order is a step of your schedule, and a tensor is
/// valid from the first order that lists it through the last. Request, finalize, allocate; then for
/// each order, begin, and ask for the tensors' addresses. Types and shapes stay with you: a tensor
/// is bytes.
///
/// The request, view, add_ and set_ calls are edits: they discard the plan, and fail while the pool
/// is allocated.
#[derive(Default)]
pub struct Pool {
    tensors: pool::Pool<'static>,
    typical: Vec<Vec<pool::Size>>,
    /// Kept so that converting the arguments of a resize needs no allocation.
    sizes: Vec<pool::Size>,
    /// Likewise for a loan.
    ids: Vec<TensorId>,
}

fn inner(pool: Option<&Pool>) -> crate::status::Result<&pool::Pool<'static>> {
    Ok(&required(pool, "pool")?.tensors)
}

fn inner_mut(pool: Option<&mut Pool>) -> crate::status::Result<&mut pool::Pool<'static>> {
    Ok(&mut required(pool, "pool")?.tensors)
}

/// A handle to copy freely. It is checked at every use, and all zeros is never valid.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tensor {
    opaque: [u64; 2],
}

impl Tensor {
    fn of(id: TensorId) -> Self {
        let opaque = id.to_bits();
        Self { opaque }
    }

    fn id(self) -> TensorId {
        TensorId::from_bits(self.opaque)
    }
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_new(pool: Option<&mut MaybeUninit<Box<Pool>>>) -> Status {
    produce(pool, || Ok(Box::default()))
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_free(_pool: Option<Box<Pool>>) {}

/// Registers a tensor under a new name, in memory 0. `alignment` is a power of two, and `flags`
/// combines the TENPOOL_TENSOR_ constants.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_request(
    pool: Option<&mut Pool>,
    name: *const c_char,
    bytes: u64,
    alignment: u64,
    flags: u32,
    orders: *const u32,
    order_count: usize,
    tensor: Option<&mut MaybeUninit<Tensor>>,
) -> Status {
    let (count, any) = (order_count, TENPOOL_ANY_OFFSET);
    // SAFETY: the caller's promises carry over.
    unsafe {
        tenpool_pool_request_in(
            pool, name, bytes, alignment, flags, orders, count, 0, any, tensor,
        )
    }
}

/// The same in any memory, at a fixed `offset` or at TENPOOL_ANY_OFFSET.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_request_in(
    pool: Option<&mut Pool>,
    name: *const c_char,
    bytes: u64,
    alignment: u64,
    flags: u32,
    orders: *const u32,
    order_count: usize,
    memory: usize,
    offset: u64,
    tensor: Option<&mut MaybeUninit<Tensor>>,
) -> Status {
    produce(tensor, || {
        // SAFETY: the caller passes a C string, and an array of that length.
        let (name, orders) =
            unsafe { (boundary::name(name)?, array(orders, order_count, "orders")?) };
        let lifespan = match flags & !TENPOOL_TENSOR_PERSIST {
            0 => Lifespan::ITERATION,
            TENPOOL_TENSOR_LONG_TERM => Lifespan::MAX,
            TENPOOL_TENSOR_EXTERNAL => Lifespan::UNMANAGED,
            _ => return Err(unknown("combination of flags", flags)),
        };
        let mut request = Request::new(name, &[bytes], U8)
            .alignment(alignment)
            .lifespan(lifespan)
            .memory(memories::number(memory)?)
            .orders(orders.iter().copied());
        if flags & TENPOOL_TENSOR_PERSIST != 0 {
            request = request.persist();
        }
        if offset != TENPOOL_ANY_OFFSET {
            request = request.fixed_offset(offset);
        }
        Ok(Tensor::of(inner_mut(pool)?.request(request)?))
    })
}

/// Registers `bytes` at `offset` in `parent`, whose storage then stays valid at these orders too.
/// In a resizable pool, a view that adds no order is no edit, and can be made at any time.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_view(
    pool: Option<&mut Pool>,
    name: *const c_char,
    parent: Tensor,
    offset: u64,
    bytes: u64,
    orders: *const u32,
    order_count: usize,
    tensor: Option<&mut MaybeUninit<Tensor>>,
) -> Status {
    produce(tensor, || {
        // SAFETY: the caller passes a C string, and an array of that length.
        let (name, orders) =
            unsafe { (boundary::name(name)?, array(orders, order_count, "orders")?) };
        let request = Request::new(name, &[bytes], U8).orders(orders.iter().copied());
        let view = inner_mut(pool)?.view(parent.id(), offset, request)?;
        Ok(Tensor::of(view))
    })
}

/// Keeps a tensor's storage valid at these orders too.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_add_orders(
    pool: Option<&mut Pool>,
    tensor: Tensor,
    orders: *const u32,
    order_count: usize,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes an array of that length.
        let orders = unsafe { array(orders, order_count, "orders") }?;
        Ok(inner_mut(pool)?.add_orders(tensor.id(), orders.iter().copied())?)
    })
}

/// Divides the orders into graphs that take turns in the arenas, each from one of the ascending
/// `starts` up to the next. To run a graph, begin its first order.
///
/// A tensor with orders in several graphs keeps its value and address for as long as the pool stays
/// within the graphs from its first to its last. After any other, tenpool_pool_read and the inputs
/// of tenpool_pool_lend refuse it until it has been lent for writing.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_set_graphs(
    pool: Option<&mut Pool>,
    starts: *const u32,
    count: usize,
) -> Status {
    // SAFETY: the caller passes an array of that length.
    guard(|| Ok(inner_mut(pool)?.set_graphs(unsafe { array(starts, count, "starts") }?)?))
}

/// Lets orders run concurrently, as tenpool_problem_set_steps does steps. A tensor that is not
/// long-term can then be borrowed only at the orders that it lists.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_set_steps(
    pool: Option<&mut Pool>,
    step_count: u32,
    from: *const u32,
    to: *const u32,
    edge_count: usize,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes two arrays of that length.
        let steps = unsafe { step_graph(step_count, from, to, edge_count) }?;
        Ok(inner_mut(pool)?.set_steps(Some(steps))?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_find(
    pool: Option<&Pool>,
    name: *const c_char,
    tensor: Option<&mut MaybeUninit<Tensor>>,
) -> Status {
    produce(tensor, || {
        // SAFETY: the caller passes a C string.
        let name = unsafe { boundary::name(name) }?;
        Ok(Tensor::of(inner(pool)?.find(name)?))
    })
}

/// Plans and verifies the orders `first` through `last`. It allocates no tensor memory.
#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_finalize(
    pool: Option<&mut Pool>,
    options: Option<&Settings>,
    first: u32,
    last: u32,
) -> Status {
    guard(|| {
        let Settings { planner, options } = options.cloned().unwrap_or_default();
        Ok(inner_mut(pool)?.finalize_with(planner, first..=last, &options)?)
    })
}

/// Deallocates, and forgets all but the settings of the memories. Every handle is then stale.
#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_reset(pool: Option<&mut Pool>) -> Status {
    guard(|| {
        let pool = required(pool, "pool")?;
        pool.tensors.reset();
        pool.typical.clear();
        Ok(())
    })
}
