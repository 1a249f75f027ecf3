//! `tenpool_options`.

use crate::boundary::{self, Out, limit, produce, required};
use crate::status::{Status, guard, unknown};
use std::ffi::c_char;
use std::sync::{Arc, atomic::Ordering};
use std::time::Duration;
use tenpool::planners::{Auto, Effort, Options, Planner, by_name};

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
extern "C" fn tenpool_options_new(options: Out<Box<Settings>>) -> Status {
    produce(options, || Ok(Box::default()))
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_options_free(_: Option<Box<Settings>>) {}

#[unsafe(no_mangle)]
extern "C" fn tenpool_options_set(settings: Option<&mut Settings>, key: i32, value: u64) -> Status {
    guard(|| {
        let options = &mut required(settings, "options")?.options;
        match (key, value) {
            (1, 0) => options.effort = Effort::Fast,
            (1, 1) => options.effort = Effort::Normal,
            (1, _) => return Err(unknown("effort", value)),
            (2, _) => options.threads = value.try_into().unwrap_or(usize::MAX),
            (3, _) => options.capacity = limit(value),
            (4, _) => options.time_limit = limit(value).map(Duration::from_millis),
            _ => return Err(unknown("option", key)),
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_options_set_planner(
    settings: Option<&mut Settings>,
    name: *const c_char,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes a C string.
        let name = unsafe { boundary::name(name) }?;
        let planner = by_name(name).ok_or_else(|| unknown("planner", name))?;
        required(settings, "options")?.planner = planner;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_options_cancel(settings: Option<&Settings>) -> Status {
    guard(|| {
        if let Some(cancel) = &required(settings, "options")?.options.cancel {
            cancel.store(true, Ordering::Relaxed);
        }
        Ok(())
    })
}
