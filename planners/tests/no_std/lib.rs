//! Compiles only if nothing links `std`, whose panic handler would clash with this one.
#![no_std]

use tenpool_planners::{Auto, Buffer, Options, Problem, plan};

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}

/// The arena that two buffers need.
pub fn arena_bytes() -> Option<u64> {
    let problem = Problem::new([Buffer::new(0, 2, 16), Buffer::new(1, 3, 16)]).ok()?;
    Some(plan(&problem, &Auto, &Options::default()).ok()?.arena_bytes())
}
