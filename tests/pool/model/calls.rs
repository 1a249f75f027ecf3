//! Calls on a pool. Tensors are picked by position, modulo however many there are.

use tenpool::pool::Lifespan;

#[derive(Clone, Debug)]
pub struct Spec {
    pub name: u8,
    pub shape: [u64; 2],
    /// `i32` if set, and otherwise `i8`.
    pub wide: bool,
    pub orders: Vec<u32>,
    pub lifespan: Lifespan,
    pub persists: bool,
}

/// An order, given outright or as a distance from the current one.
#[derive(Clone, Copy, Debug)]
pub enum When {
    At(u32),
    After(u32),
}

#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    Load,
    Unload,
    StartUnload { cancel: bool },
    Release,
    Prefetch { cancel: bool },
    Flush,
    FlushExcept,
    Suspend,
    Restore,
    BreakStore { reads: bool },
}

/// An edit that says how the pool will be run.
#[derive(Clone, Debug)]
pub enum Setting {
    Resizable,
    Graphs(Vec<u32>),
    Addressable {
        memory: u8,
        addressable: bool,
    },
    /// Room for nothing, or else for everything.
    Capacity {
        memory: u8,
        none: bool,
    },
    /// Even and odd orders are two streams.
    Concurrent(bool),
}

/// A tensor, its new shape, and perhaps its new offset.
pub type NewSize = (usize, [u64; 2], Option<u64>);

#[derive(Clone, Debug)]
pub enum Call {
    Request {
        spec: Spec,
        ones: bool,
        memory: u8,
    },
    View {
        spec: Spec,
        parent: usize,
        offset: u64,
    },
    SubTensor {
        spec: Spec,
        parent: usize,
        corner: [u64; 2],
    },
    Extend {
        spec: Spec,
        tensor: usize,
    },
    ReSource {
        tensor: usize,
        target: usize,
        offset: u64,
    },
    SetBatch {
        tensor: usize,
        batch: u64,
    },
    Fill {
        tensor: usize,
        bytes: u64,
    },
    Finalize {
        start: u32,
        end: u32,
    },
    Allocate {
        poison: bool,
    },
    Deallocate,
    Reset,
    Begin(When),
    End(When),
    Rewind,
    /// Unless `wild`, the outputs are picked among those that the order lists.
    Lend {
        when: When,
        outputs: Vec<usize>,
        wild: bool,
    },
    Transfer(Transfer, When),
    Set(Setting),
    AddOrders {
        tensor: usize,
        orders: Vec<u32>,
    },
    Resize(Vec<NewSize>),
    /// The first `outputs` of `tensors` are written. They are picked as for `Lend`.
    LendOffsets {
        when: When,
        tensors: Vec<usize>,
        outputs: usize,
        wild: bool,
    },
    /// Takes a memory's arena away, and gives it a new one.
    Exchange(u8),
}
