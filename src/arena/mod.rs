//! Where bytes live: memory of our own or the host's, and the stores that tensors swap to.

mod memory;
#[cfg(feature = "swap")]
mod mover;
#[cfg(feature = "swap")]
mod store;
#[cfg(feature = "swap")]
mod ticket;

pub use memory::Memory;
pub(crate) use memory::{POISON, Span};
#[cfg(feature = "swap")]
pub(crate) use mover::Mover;
#[cfg(feature = "swap")]
pub(crate) use store::SwapFile;
#[cfg(feature = "swap")]
pub use store::{Extent, Store};
#[cfg(feature = "swap")]
pub use ticket::{Ticket, TransferError};
