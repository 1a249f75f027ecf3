//! `tenpool_options`.

use crate::boundary::{self, limit, produce, required};
use crate::status::{Status, guard, unknown};
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::{Arc, atomic::Ordering};
use std::time::Duration;
use tenpool::planners::{Auto, Effort, Options, Planner, by_name};

/// An option: a TENPOOL_EFFORT_ constant; default TENPOOL_EFFORT_NORMAL.
pub const TENPOOL_OPTION_EFFORT: i32 = 1;
/// An option: the most threads to use; default 0, one per core.
pub const TENPOOL_OPTION_THREADS: i32 = 2;
/// An option: stop once the arena fits; default TENPOOL_UNLIMITED.
pub const TENPOOL_OPTION_CAPACITY: i32 = 3;
/// An option: search by the clock. The default, TENPOOL_UNLIMITED, searches by counted work and so
/// is repeatable.
pub const TENPOOL_OPTION_TIME_LIMIT_MS: i32 = 4;
/// Heuristics only.
pub const TENPOOL_EFFORT_FAST: u64 = 0;
/// Heuristics, then a search of a few seconds at most.
pub const TENPOOL_EFFORT_NORMAL: u64 = 1;

/// How to plan. Wherever options are used, NULL gives the defaults.
#[derive(Clone)]
pub struct Settings {
    pub planner: &'static dyn Planner,
    pub options: Options,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            planner: &Auto,
            options: Options::default().with_cancel(Arc::default()),
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_options_new(options: Option<&mut MaybeUninit<Box<Settings>>>) -> Status {
    produce(options, || Ok(Box::default()))
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_options_free(_options: Option<Box<Settings>>) {}

/// `key` is a TENPOOL_OPTION_ constant.
#[unsafe(no_mangle)]
extern "C" fn tenpool_options_set(options: Option<&mut Settings>, key: i32, value: u64) -> Status {
    guard(|| {
        let options = &mut required(options, "options")?.options;
        match (key, value) {
            (TENPOOL_OPTION_EFFORT, TENPOOL_EFFORT_FAST) => options.effort = Effort::Fast,
            (TENPOOL_OPTION_EFFORT, TENPOOL_EFFORT_NORMAL) => options.effort = Effort::Normal,
            (TENPOOL_OPTION_EFFORT, _) => return Err(unknown("effort", value)),
            (TENPOOL_OPTION_THREADS, _) => options.threads = value.try_into().unwrap_or(usize::MAX),
            (TENPOOL_OPTION_CAPACITY, _) => options.capacity = limit(value),
            (TENPOOL_OPTION_TIME_LIMIT_MS, _) => {
                options.time_limit = limit(value).map(Duration::from_millis)
            }
            _ => return Err(unknown("option", key)),
        }
        Ok(())
    })
}

/// A name that `tenpool compare` lists; default "auto".
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_options_set_planner(
    options: Option<&mut Settings>,
    name: *const c_char,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes a C string.
        let name = unsafe { boundary::name(name) }?;
        let planner = by_name(name).ok_or_else(|| unknown("planner", name))?;
        required(options, "options")?.planner = planner;
        Ok(())
    })
}

/// From any thread: every search with these options, now or later, returns its best plan so far.
#[unsafe(no_mangle)]
extern "C" fn tenpool_options_cancel(options: Option<&Settings>) -> Status {
    guard(|| {
        if let Some(cancel) = &required(options, "options")?.options.cancel {
            cancel.store(true, Ordering::Relaxed);
        }
        Ok(())
    })
}
