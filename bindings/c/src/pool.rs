//! `tenpool_pool`.

use crate::boundary::{self, Out, array, lent, produce, required};
use crate::options::Settings;
use crate::plan::{ARENA_ALIGNMENT, ARENA_BYTES, LOWER_BOUND, OPTIMAL};
use crate::status::{Status, guard, unknown};
use std::ffi::{c_char, c_void};
use tenpool::pool::{Allocation, Error, ErrorKind, Lifespan, Request, TensorId};
use tenpool::tensor::ElementType::U8;

type Pool = tenpool::pool::Pool<'static>;

const LONG_TERM: u32 = 1;
const PERSIST: u32 = 2;
const EXTERNAL: u32 = 4;

#[derive(Clone, Copy)]
#[repr(C)]
struct Tensor([u64; 2]);

impl Tensor {
    fn id(self) -> TensorId {
        TensorId::from_bits(self.0)
    }
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_new(pool: Out<Box<Pool>>) -> Status {
    produce(pool, || Ok(Box::new(Pool::new())))
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_free(_: Option<Box<Pool>>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_request(
    pool: Option<&mut Pool>,
    name: *const c_char,
    bytes: u64,
    alignment: u64,
    flags: u32,
    orders: *const u32,
    order_count: usize,
    tensor: Out<Tensor>,
) -> Status {
    produce(tensor, || {
        // SAFETY: the caller passes a C string, and an array of that length.
        let (name, orders) =
            unsafe { (boundary::name(name)?, array(orders, order_count, "orders")?) };
        let lifespan = match flags & !PERSIST {
            0 => Lifespan::ITERATION,
            LONG_TERM => Lifespan::MAX,
            EXTERNAL => Lifespan::UNMANAGED,
            _ => return Err(unknown("combination of flags", flags)),
        };
        let mut request = Request::new(name, &[bytes], U8)
            .alignment(alignment)
            .lifespan(lifespan)
            .orders(orders.iter().copied());
        if flags & PERSIST != 0 {
            request = request.persist();
        }
        Ok(Tensor(required(pool, "pool")?.request(request)?.to_bits()))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_view(
    pool: Option<&mut Pool>,
    name: *const c_char,
    parent: Tensor,
    offset: u64,
    bytes: u64,
    orders: *const u32,
    order_count: usize,
    tensor: Out<Tensor>,
) -> Status {
    produce(tensor, || {
        // SAFETY: the caller passes a C string, and an array of that length.
        let (name, orders) =
            unsafe { (boundary::name(name)?, array(orders, order_count, "orders")?) };
        let request = Request::new(name, &[bytes], U8).orders(orders.iter().copied());
        let view = required(pool, "pool")?.view(parent.id(), offset, request)?;
        Ok(Tensor(view.to_bits()))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_find(
    pool: Option<&Pool>,
    name: *const c_char,
    tensor: Out<Tensor>,
) -> Status {
    produce(tensor, || {
        // SAFETY: the caller passes a C string.
        let name = unsafe { boundary::name(name) }?;
        Ok(Tensor(required(pool, "pool")?.find(name)?.to_bits()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_finalize(
    pool: Option<&mut Pool>,
    settings: Option<&Settings>,
    first: u32,
    last: u32,
) -> Status {
    guard(|| {
        let Settings { planner, options } = settings.cloned().unwrap_or_default();
        Ok(required(pool, "pool")?.finalize_with(planner, first..=last, &options)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_get(pool: Option<&Pool>, key: i32, value: Out<u64>) -> Status {
    produce(value, || {
        let pool = required(pool, "pool")?;
        pool.window().ok_or(Error::from(ErrorKind::NoPlan))?;
        let arena = pool.arenas().first();
        match key {
            ARENA_BYTES => Ok(pool.planned_bytes()),
            LOWER_BOUND => Ok(pool.minimum_bytes()),
            OPTIMAL => Ok(arena.is_none_or(|arena| arena.optimal).into()),
            ARENA_ALIGNMENT => Ok(arena.map_or(1, |arena| arena.alignment)),
            _ => Err(unknown("pool key", key)),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_offset(pool: Option<&Pool>, tensor: Tensor, offset: Out<u64>) -> Status {
    produce(offset, || {
        let placement = required(pool, "pool")?.placements(tensor.id())?.next();
        Ok(placement.ok_or(Error::from(ErrorKind::NoMemory))?.offset)
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_allocate(pool: Option<&mut Pool>) -> Status {
    guard(|| Ok(required(pool, "pool")?.allocate()?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_allocate_in(
    pool: Option<&mut Pool>,
    arena: *mut c_void,
    bytes: usize,
) -> Status {
    guard(|| {
        // SAFETY: the caller keeps these bytes for as long as the pool holds them.
        let arena = unsafe { lent(arena, bytes, "arena") }?;
        Ok(required(pool, "pool")?.allocate_with(Allocation::new().arena(0, arena))?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_fill(
    pool: Option<&mut Pool>,
    tensor: Tensor,
    data: *mut c_void,
    bytes: usize,
) -> Status {
    guard(|| {
        // SAFETY: the caller keeps these bytes for as long as the pool holds them.
        let data = unsafe { lent(data, bytes, "data") }?;
        Ok(required(pool, "pool")?.fill(tensor.id(), data)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_begin(pool: Option<&mut Pool>, order: u32) -> Status {
    guard(|| Ok(required(pool, "pool")?.begin(order)?))
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_data(
    pool: Option<&mut Pool>,
    tensor: Tensor,
    data: Out<*mut c_void>,
    bytes: Out<usize>,
) -> Status {
    produce(data, || {
        let bytes = required(bytes, "bytes")?;
        let slice = required(pool, "pool")?.get_mut(tensor.id())?.into_bytes();
        bytes.write(slice.len());
        Ok(slice.as_mut_ptr().cast())
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_deallocate(pool: Option<&mut Pool>) -> Status {
    guard(|| required(pool, "pool").map(Pool::deallocate))
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_reset(pool: Option<&mut Pool>) -> Status {
    guard(|| required(pool, "pool").map(Pool::reset))
}
